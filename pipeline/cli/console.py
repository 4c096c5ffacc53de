"""Validate command-line arguments, and escape untrusted text for output."""

import sys
from pathlib import Path
from typing import TextIO

from ..errors import InputError
from ..escaping import escape_control_characters
from ..privacy import protect_output


def print_escaped(value: object, file: TextIO | None = None) -> None:
    """Print `value` with control characters escaped, even if redirected: it may be displayed later."""
    print(escape_control_characters(str(value)), file=file)


def validate_utf8(text: str, label: str) -> None:
    """Raise InputError if `text` has surrogates, which is how Python decodes arguments that are not UTF-8."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{label} is not valid UTF-8. Retype it, or convert it to UTF-8.") from None


def protect_redirected_output() -> None:
    """Call `protect_output` on the target file of redirected stdout. This requires Linux's /proc.

    The shell has already emptied the file, so a refusal would lose both its content and the output.
    """
    try:
        file = Path(f"/proc/self/fd/{sys.stdout.fileno()}").readlink()
    except OSError:
        return
    try:
        if file.is_file():
            protect_output(file)
    except InputError as error:
        print_escaped(f"Warning: {error}", sys.stderr)
