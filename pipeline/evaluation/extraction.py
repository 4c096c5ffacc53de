"""Extract the answer from a system's free-text output. No function here receives a reference answer.

Patterns use possessive or bounded quantifiers, so that extraction is linear in the length of the output.
"""

import re
from collections.abc import Iterator, Sequence
from string import ascii_uppercase

from ..data.answers import normalize_answer
from .markup import list_answer_blocks

CHOICE_LETTERS = ascii_uppercase
MAX_ITEM_WORDS = 7
VERB = r"(?:is|are|was|were|be|has|have|does|can|may|(?:show|appear|seem|see|depict|contain|suggest)s?)"

_SENTENCE_PATTERN = re.compile(rf"\w {VERB} \w|^(?:the|this|there|it|i)(?: \S+){{3}}", re.IGNORECASE)
_BOXED_PATTERN = re.compile(r"\\boxed ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}")
_LATEX_PATTERN = re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:bf|it|rm))\b|[{}$]|\\[,;! ]|\\(?=%)")
_STATEMENT_PATTERN = re.compile(
    r"\b(?P<final>final )?(?:answer|(?:correct|best) (?:option|choice))"
    r"(?: to (?:the|this|your) question)?(?: is\b ?:?| ?:)",
    re.IGNORECASE,
)
# Matches the text before a statement that asserts nothing: "I do not think the", "If the".
_NON_ASSERTION_PATTERN = re.compile(
    r"(?:\b(?:if|whether|unless|not|cannot|doubt|unlikely|wrong|incorrect)|n['’]t)\b[^.,;:!?\n]{0,40}\Z",
    re.IGNORECASE,
)
_RETRACTION_PATTERN = re.compile(r"\b(?:wait[,.!]|actually,? no|on second thought|look again)", re.IGNORECASE)
_CORRECTION_PATTERN = re.compile(r"[.!;…] ?(?:no|sorry|correction)[,:]", re.IGNORECASE)
_BULLET = r"(?:[-*•]|\d{1,2}[.)]) "
_BULLET_PATTERN = re.compile(rf"^ ?{_BULLET}", re.MULTILINE)
# A period before a lowercase letter or a digit ends an abbreviation: "E. coli", "approx. 3 cm".
_STATEMENT_END_PATTERN = re.compile(
    rf"[.!?][\"”']? (?![a-z\d])|\n(?! ?{_BULLET})|,? (?:because|since)\b|, (?:as|which|given|based on)\b"
)
# "No" is an answer only at the end of a clause or before the next one. In "no effusion" it is a determiner.
_YES_NO = r"""
    (?<![\w-]) (?: (?P<yes>yes)(?![\w-]) | no (?= [*"”')]{0,2} (?:
        \ ?(?: $ | [,;:!?/(\n—–] | \.(?!\ ?\d) | -\  ) | \ (?:it|there|the|this|they|or|and|because)\b ) ) )
"""
_YES_NO_PATTERN = re.compile(_YES_NO, re.IGNORECASE | re.VERBOSE)
_LEADING_YES_NO_PATTERN = re.compile(rf"""[*"“'(]{{0,2}} {_YES_NO}""", re.IGNORECASE | re.VERBOSE)
_LEADING_LETTER_PATTERN = re.compile(
    r"""
    ["“']? (?: (?:option|choice)\  )? [(\[]? (?P<letter>[a-z])
    (?: ["”']? \.? $ | [)\]][.:]? | [.:](?=\s) | : | \ ?(?=\n) | \ [-–—]\  | \ (?=\() | ,?\ (?=because\b) )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LETTER_PATTERN = re.compile(r"(?<![\w-])([A-Z](?=[.:)\],\n]|$)|[a-z](?=[)\]]))")


def extract_answer(output: str, choices: Sequence[str] = ()) -> str:
    """Return the one answer that `output` states, which may still be a sentence, or "" if it states several.

    Within `list_answer_blocks(output)`, the first of these that occurs is used: `\\boxed{}`, "final answer
    is", "answer is" (or "Answer:"). A leading yes or no, or a choice's letter, is then resolved within it.

    Args:
        choices: The options of a multiple-choice question, lettered from A in this order.
    """
    answers = {
        answer for block in list_answer_blocks(output) for answer in _extract_candidates(block, choices)
    }
    return min(answers) if len(answers) == 1 or len(set(map(normalize_answer, answers))) == 1 else ""


def is_sentence(answer: str) -> bool:
    """Return whether `answer` has a clause, or is too long for a phrase. A list is not a sentence."""
    longest_item = max(answer.split(","), key=len)
    return bool(_SENTENCE_PATTERN.search(answer)) or len(longest_item.split()) > MAX_ITEM_WORDS


def find_choice(text: str, choices: Sequence[str]) -> str | None:
    """Return the element of `choices` that equals `text` after normalization, or None."""
    return next((choice for choice in choices if normalize_answer(choice) == normalize_answer(text)), None)


def _extract_candidates(text: str, choices: Sequence[str]) -> list[str]:
    """Return an answer for each box in `text`, else for each answer statement, else for `text` itself."""
    boxes = (_LATEX_PATTERN.sub(" ", box).strip() for box in _BOXED_PATTERN.findall(text))
    return (
        [_resolve_short_answer(box, choices, box) for box in boxes if box]
        or [
            _resolve_short_answer(statement, choices, _truncate_statement(statement))
            for statement in _iter_statements(text)
        ]
        or [_resolve_short_answer(text, choices, text)]
    )


def _iter_statements(text: str) -> Iterator[str]:
    """Yield the text from each "answer is" to the next. If any says "final answer", skip the others."""
    matches = list(_STATEMENT_PATTERN.finditer(text))
    matches = [match for match in matches if match["final"]] or matches
    boundaries = [*(match.start() for match in matches), len(text)]
    for match, end in zip(matches, boundaries[1:], strict=True):
        statement = text[match.end() : end].strip()
        is_asserted = not _NON_ASSERTION_PATTERN.search(text, max(0, match.start() - 50), match.start())
        if is_asserted and statement.lower() not in ("", "the"):  # "The answer is: The answer is: B"
            # After "no", a second "No," confirms the answer.
            is_corrected = _CORRECTION_PATTERN.search(statement) and _resolve_yes_no(statement) != "no"
            yield "" if is_corrected or _RETRACTION_PATTERN.search(statement) else statement


def _truncate_statement(statement: str) -> str:
    """Return `statement` up to the end of its sentence or list, without an explanatory clause."""
    statement = _BULLET_PATTERN.sub("- ", statement)
    return _BULLET_PATTERN.sub("", _STATEMENT_END_PATTERN.split(statement, maxsplit=1)[0])


def _resolve_short_answer(text: str, choices: Sequence[str], default: str) -> str:
    """Return the choice or the yes or no that starts `text`, "" if `text` contradicts it, or `default`."""
    answers = (find_choice(text, choices), _resolve_letter(text, choices), _resolve_yes_no(text), default)
    return next(answer for answer in answers if answer is not None)


def _resolve_yes_no(text: str) -> str | None:
    if not _LEADING_YES_NO_PATTERN.match(text):
        return None
    answers = {"yes" if match["yes"] else "no" for match in _YES_NO_PATTERN.finditer(text)}
    return answers.pop() if len(answers) == 1 else ""


def _resolve_letter(text: str, choices: Sequence[str]) -> str | None:
    choices_by_letter = dict(zip(CHOICE_LETTERS, choices, strict=False))
    match = _LEADING_LETTER_PATTERN.match(text)
    if not match or (letter := match["letter"].upper()) not in choices_by_letter:
        return None
    choice, remainder = choices_by_letter[letter], text[match.end() :].strip()
    named_choice = find_choice(remainder, choices) or find_choice(_truncate_statement(remainder), choices)
    if not named_choice and match[0].endswith(".") and remainder[:1].islower():  # "C. difficile"
        return None
    # The text of the choice may itself contain a letter: "B. Hepatitis C."
    mentioned_letters = map(str.upper, _LETTER_PATTERN.findall(remainder.replace(choice, "", 1)))
    has_other_letter = any(other != letter and other in choices_by_letter for other in mentioned_letters)
    return "" if has_other_letter or named_choice not in (None, choice) else choice
