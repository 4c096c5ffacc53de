"""Records, the stage runner, planning and scheduling. None of it decides a stage's output."""
