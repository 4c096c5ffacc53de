"""Create and configure a project directory, and run studies in it."""
