"""Escape characters that a terminal would interpret, or that XML and UTF-8 cannot represent."""

import re

# Control characters except tab and newline, bidirectional overrides, surrogates and two noncharacters.
UNSAFE_CHARACTER_PATTERN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def escape_control_characters(text: str) -> str:
    r"""Replace each unsafe character with its Python escape sequence, such as `\x1b`."""
    return UNSAFE_CHARACTER_PATTERN.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
