"""Run a stage, and send it SIGKILL at a given step or while it writes that step's checkpoint.

python kill_stage.py {step,checkpoint} STEP STAGE [ARGUMENT…]
"""

import os
import signal
import sys

sys.path.insert(0, ".")  # the project's copy of the code

from pipeline.training import checkpointing
from pipeline.training.trainer import Trainer
from stages.orchestration.runner.main import main

kill_phase, kill_step = sys.argv.pop(1), int(sys.argv.pop(1))
original_run_step, original_save_file = Trainer.run_step, checkpointing.save_file
current_step = 0


def kill_if_due(phase):
    if (phase, current_step) == (kill_phase, kill_step):
        os.kill(os.getpid(), signal.SIGKILL)


def run_step(trainer, batches):
    global current_step
    current_step = trainer.state.step + 1
    kill_if_due("step")
    original_run_step(trainer, batches)


def save_file(tensors, path):
    path.write_bytes(b"truncated")
    kill_if_due("checkpoint")
    original_save_file(tensors, path)


Trainer.run_step, checkpointing.save_file = run_step, save_file
main()
