"""Echo the log files of concurrent stages."""

from collections import deque

from pipeline.escaping import escape_control_characters

from .tasks import Task

TAIL_LINE_COUNT = 5


def print_line(text: str) -> None:
    print(escape_control_characters(text), flush=True)


class LogFollower:
    """Truncate a task's log file, and print the lines that its jobs append, prefixed with its name."""

    def __init__(self, task: Task) -> None:
        self.task, self.offset = task, 0
        self.last_lines: deque[str] = deque(maxlen=TAIL_LINE_COUNT)
        task.log_file.parent.mkdir(parents=True, exist_ok=True)
        task.log_file.write_bytes(b"")

    def print_new_lines(self, is_final: bool = False) -> None:
        """Print the complete lines since the last call. If `is_final`, also print an unterminated one."""
        try:
            with self.task.log_file.open("rb") as file:
                file.seek(self.offset)
                content = file.read()
        except FileNotFoundError:  # deleting a log must not stop the run
            return
        content = content if is_final else content[: content.rfind(b"\n") + 1]
        self.offset += len(content)
        for line in filter(str.strip, content.decode(errors="replace").splitlines()):
            self.last_lines.append(line)
            print_line(f"{self.task.name} | {line}")
