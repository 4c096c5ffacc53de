"""Restore the YAML comments that ruamel.yaml drops with a deleted or replaced node."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from ruamel.yaml import YAML


def restore_comments(old_text: str, new_text: str) -> str:
    """Return `new_text` with every comment of `old_text`.

    A missing comment is inserted before the top-level key that followed it, or else at the end.
    """
    missing_counts = Counter(comment for _, comment in _iter_comments(old_text))
    missing_counts.subtract(comment for _, comment in _iter_comments(new_text))
    old_lines, new_lines = old_text.split("\n"), new_text.removesuffix("\n").split("\n")
    old_key_lines, new_key_lines = _find_key_lines(old_text), _find_key_lines(new_text)
    insertions = defaultdict(list)
    for line_index, comment in _iter_comments(old_text):
        if missing_counts[comment] > 0:
            missing_counts[comment] -= 1
            next_key = next((key for key, index in old_key_lines.items() if index > line_index), "")
            indentation = "" if old_lines[line_index].startswith("#") else "  "
            insertions[new_key_lines.get(next_key, len(new_lines))].append(indentation + comment)
    for line_index in sorted(insertions, reverse=True):
        new_lines[line_index:line_index] = insertions[line_index]
    return "\n".join(new_lines) + "\n"


def _iter_comments(text: str) -> Iterator[tuple[int, str]]:
    """Yield the line index and text of each comment. A `#` between two tokens always starts one."""
    gap_start = 0
    for token in YAML(typ="safe", pure=True).scan(text):
        for match in re.compile("#.*").finditer(text, gap_start, token.start_mark.index):
            yield text.count("\n", 0, match.start()), match[0].rstrip()
        gap_start = max(gap_start, token.end_mark.index)


def _find_key_lines(text: str) -> dict[str, int]:
    root = YAML(typ="safe", pure=True).compose(text)
    return {key.value: key.start_mark.line for key, _ in root.value} if root else {}
