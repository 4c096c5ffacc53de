"""Remove the markup of a system's output: reasoning blocks, special tokens, answer tags, headings and JSON.

Every delimiter that is not known to enclose an answer is treated as that of a reasoning block, so a guess in
a block of an unknown syntax is never an answer.
"""

import json
import re
from contextlib import suppress

ANSWER_BLOCK_NAMES = {"answer", "finalanswer", "box", "solution", "conclusion", "response", "output"}
IGNORED_TOKEN_NAMES = {
    "", "s", "bos", "eos", "pad", "im", "text", "turn", "sentence", "utterance", "eotid", "return", "message",
    "assistant", "image", "b", "i", "em", "strong", "p", "br", "ul", "ol", "li",
}  # fmt: skip

_COLOR_CODE_PATTERN = re.compile(r"\x1b\[[\d;]*+m")
# The chat turns before the reply, which remain if the whole sequence is decoded: "USER: ... ASSISTANT:"
_PROMPT_PATTERN = re.compile(
    r"\A(?:<[^<>]{1,30}>)*+(?:(?:system|user)[:\n].*?)??(?:\bassistant[:\n]|(?<=>)model\n)",
    re.IGNORECASE | re.DOTALL,
)
# Ollama's delimiters, and a JSON string, which may be truncated
_UNTAGGED_REASONING_PATTERN = re.compile(
    r"""\AThinking\.\.\.\n.*?(?:\.\.\.done thinking\.|\Z)"""
    r"""|"(?i:reasoning|thinking|thoughts?|rationale)" ?:\s*+"(?:[^"\\]|\\.)*+"?""",
    re.DOTALL,
)
# <think>, </seed:think>, <|end_of_thought|>, ◁/think▷, [THINK], [/THINK]
_DELIMITER_PATTERN = re.compile(
    r"<[|｜]?/?[a-z][\w:▁-]{0,30}[|｜/]?>|◁/?\w{1,30}▷|\[/\w{2,30}\]|\[(?:think|thought|reason)\w{0,5}\]",
    re.IGNORECASE,
)
_NAME_AFFIX_PATTERN = re.compile(r"^(?:begin|start|end)(?:of)?|(?:begin|start|end)$")
_ANSWER_BLOCK_PATTERN = re.compile(r"<answer>((?:[^<]|<(?!/?answer>))*+)(?!<answer>)")  # the innermost
_EMPHASIS_PATTERN = re.compile(r"\*\*|__|`")
_ANSWER_HEADING_PATTERN = re.compile(
    r"^(?:#+ ?)?(?:(?:final(?: response| answer)?|response|answer):?\n|(?:final )?response: )",
    re.IGNORECASE | re.MULTILINE,
)
_REASONING_HEADING_PATTERN = re.compile(r"^#+ ?(?:thinking|thoughts?)\b", re.IGNORECASE | re.MULTILINE)
_JSON_KEY_PATTERNS = tuple(  # in order of precedence
    re.compile(rf"""[{{,]\s*["'](?:final[_ ]?)?(?:{names})["'] ?:\s*""", re.IGNORECASE)
    for names in ("answer", "prediction|response|result|output")
)
_SINGLE_QUOTED_PATTERN = re.compile(r"'([^']*+)'")


def list_answer_blocks(output: str) -> list[str]:
    """Return each answer tag or JSON `answer` of `output`, or else its text without reasoning."""
    for pattern in (_COLOR_CODE_PATTERN, _PROMPT_PATTERN, _UNTAGGED_REASONING_PATTERN):
        output = pattern.sub("", output)
    lines = _EMPHASIS_PATTERN.sub("", _remove_reasoning_blocks(output)).splitlines()
    text = "\n".join(" ".join(line.split()) for line in lines).strip()
    if blocks := [block.strip() for block in _ANSWER_BLOCK_PATTERN.findall(text) if block.strip()]:
        return blocks
    for pattern in _JSON_KEY_PATTERNS:
        if blocks := [_read_json_value(text, key.end()) for key in pattern.finditer(text)]:
            return blocks
    *preceding_sections, text = _ANSWER_HEADING_PATTERN.split(re.sub("</?answer>", "", text))
    if preceding_sections:
        return [text.partition("\n#")[0].strip()]
    return [_REASONING_HEADING_PATTERN.split(text, maxsplit=1)[0].strip()]


def _remove_reasoning_blocks(output: str) -> str:
    """Return the text outside reasoning blocks, with `<answer>` tags as the delimiters of answer blocks."""
    parts: list[str] = []
    open_name, open_delimiter, start = None, None, 0
    for delimiter in _DELIMITER_PATTERN.finditer(output):
        letters = re.sub("[^a-z]", "", delimiter[0].lower())  # <unused95> closes <unused94>
        name = _NAME_AFFIX_PATTERN.sub("", letters)
        is_closing = "/" in delimiter[0] or (name != letters and "end" in letters)
        preceding_text, start = output[start : delimiter.start()], delimiter.end()
        if open_name:
            # Reasoning may quote its opening tag. Only a special token, such as <|channel|>, closes itself.
            if name == open_name and (delimiter[0] != open_delimiter or "|" in delimiter[0]):
                open_name = None
        elif name in ANSWER_BLOCK_NAMES:
            parts += [preceding_text, "</answer>" if is_closing else "<answer>"]
        elif name in IGNORED_TOKEN_NAMES:
            parts += [preceding_text, "\n" if name in ("message", "p", "br", "li") else ""]
        elif is_closing:  # The chat template had the opening delimiter.
            parts.clear()
        else:
            parts += [preceding_text, "\n"]
            open_name, open_delimiter = name, delimiter[0]
    return "".join(parts) + ("" if open_name else output[start:])


def _read_json_value(text: str, start: int) -> str:
    """Return the JSON or single-quoted value at index `start` as text, or "" if it is null or incomplete."""
    if match := _SINGLE_QUOTED_PATTERN.match(text, start):
        return match[1]
    with suppress(ValueError, RecursionError):
        match json.JSONDecoder(strict=False).raw_decode(text, start)[0]:
            case bool(value):
                return "yes" if value else "no"
            case list(items):
                return ", ".join(map(str, items))
            case str(value) | int(value) | float(value):
                return str(value).strip()
    return ""
