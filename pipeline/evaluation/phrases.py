"""Compare short answers with their references, and read the yes or no that a short answer implies."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import product

from ..data.answer_sets import SEPARATOR_PATTERN
from ..data.answers import normalize_answer

type Synonyms = Mapping[str, str]  # normalized synonym -> canonical answer

MAX_PHRASE_WORDS = 5
MAX_WORD_LENGTH = 50  # Bounds the time of stemming.

# The patterns apply to the output of `normalize_plurals`, which has no articles or punctuation.
_GENERIC_PREFIX_PATTERN = re.compile(
    r"^(?:(?:close up |histopathological |gross )?(?:close up|view|image|specimen|examination|presence) of "
    r"|consistent with |human |person )+"
)
_GENERIC_SUFFIX_PATTERN = re.compile(
    r"(?: (?:image|picture|scan|study|plane|view|sequence|weighted|side|sided|position|system|region"
    r"|appearing|looking))+$"
)
_NEGATIONS = {
    "no", "not", "non", "without", "free", "clear", "absent", "absence", "missing", "negative", "lack",
}  # fmt: skip
_AUXILIARY = "(?:is|are|was|were|do|doe|did|can|could|has|have)"
# Repeating a phrase of an alternative, comparative or negated question does not mean yes.
_EXCLUDED_WORDS = _NEGATIONS | {
    "or", "vs", "versus", "than", "rule", "ruled", "exclude", "excluded", "resolved", "removed", "what",
    "where",
}  # fmt: skip
_TRAILING_CONTEXT_PATTERN = re.compile(r" (?:in|on)(?: this)? (?:image|picture|scan|study)$")
_PREPOSITION = "(?:in|on|at|of|within|with|after|from|to|by|under|near)"
# `phrase` is what is asked about: "Is there a chest tube?", "Is this a CT?", "Is the lung healthy?"
_QUESTION_PATTERNS = tuple(
    re.compile(pattern)
    for pattern in (
        rf"{_AUXILIARY} (?:there|this|it|.*? (?:contain|show|have|see))"
        r"(?: any| evidence of| sign of| show| contain)* "
        r"(?P<phrase>.+?)(?: present| visible| seen)?(?P<location> (?:in|on|at|within) .+)?",
        rf"{_AUXILIARY}(?: any)? (?P<phrase>.+?)(?: be)? (?:present|exist|visible|seen|shown|observed)"
        r"(?P<location> (?:in|on|at|within) .+)?",
        rf"{_AUXILIARY} (?:(?!{_PREPOSITION} |a \S+ )\S+ )+(?P<phrase>\S+)(?P<location>)",
    )
)
_ANSWER_PATTERN = re.compile(r"(?:(?:there|it|this) (?:is|are) )?(?:(?P<negation>no|not) )?(?P<phrase>.*)")
_PLURAL_PATTERN = re.compile(r"(?<=[a-z]{2}[a-hj-rtv-z])s\b")  # but not mass, pelvis or uterus
_PARENTHESIS_PATTERN = re.compile(r"([^()]+)\(([^()]+)\)([^()]*)")


def normalize_plurals(text: str) -> str:
    """Return `normalize_answer(text)` with regular plurals in the singular."""
    return _PLURAL_PATTERN.sub("", re.sub(r"(?<=[a-z]{2})ies\b", "y", normalize_answer(text)))


def matches_phrase(answer: str, reference: str, question: str, synonyms: Synonyms) -> bool:
    """Return whether `answer` and `reference` list the same items, in any order.

    Synonyms, plurals and generic words ("CT scan", "T2-weighted") are ignored. A single item may also omit
    words of `question`: "right" and "right lung" are the same answer to "Which lung is abnormal?".
    """
    question_words = set(normalize_plurals(question).split())
    optional_words = set() if "or" in question_words else question_words - _NEGATIONS | {"of"}
    for spellings in product(_list_spellings(answer), _list_spellings(reference)):
        first_items, second_items = (_list_canonical_items(text, synonyms) for text in spellings)
        if first_items and sorted(map(_join_words, first_items)) == sorted(map(_join_words, second_items)):
            return True
        if len(first_items) == len(second_items) == 1:
            shorter, longer = sorted((first_items[0].split(), second_items[0].split()), key=len)
            required_words = [word for word in longer if word in shorter or word not in optional_words]
            if shorter == _GENERIC_SUFFIX_PATTERN.sub("", " ".join(required_words)).split():
                return not optional_words.issuperset(shorter)
    return False


def infer_yes_no(answer: str, question: str) -> str | None:
    """Return "yes" or "no" if `answer` affirms or negates all that a yes/no `question` asks about, else None.

    "Healthy" means yes to "Is the lung healthy?", and "No effusion" means no to "Is there an effusion?".
    Neither means anything to the other question, and "Chest" means nothing to "Is there a chest tube?".
    """
    question = _TRAILING_CONTEXT_PATTERN.sub("", normalize_plurals(question))
    asked = next(filter(None, (pattern.fullmatch(question) for pattern in _QUESTION_PATTERNS)), None)
    stated = _ANSWER_PATTERN.match(normalize_plurals(answer))
    if not asked or not stated or _EXCLUDED_WORDS.intersection(question.split()):
        return None
    asked_words, stated_words = (
        _GENERIC_SUFFIX_PATTERN.sub("", match["phrase"].removeprefix("a ")).split()
        for match in (asked, stated)
    )
    if len(stated_words) > MAX_PHRASE_WORDS or [*map(stem_word, asked_words)] != [
        *map(stem_word, stated_words)
    ]:
        return None
    # "Pneumothorax" does not answer "Is there a pneumothorax on the left?", but "No pneumothorax" does.
    return "no" if stated["negation"] else None if asked["location"] else "yes"


@lru_cache(maxsize=2**16)
def stem_word(word: str) -> str:
    """Return the Porter stem, which is the same for "abnormal" and "abnormalities"."""
    from nltk.stem import PorterStemmer  # Importing NLTK is slow, and reading synonyms does not need it.

    return PorterStemmer().stem(word[:MAX_WORD_LENGTH])


def _list_spellings(text: str) -> list[str]:
    """Return `text`, and both names if it defines an acronym: "computed tomography (CT) scan"."""
    if not (match := _PARENTHESIS_PATTERN.fullmatch(text)):
        return [text]
    acronym, name = sorted((normalize_answer(match[1]), normalize_answer(match[2])), key=len)
    is_acronym = acronym == "".join(word[0] for word in name.split())
    return [text, f"{acronym} {match[3]}", f"{name} {match[3]}"] if is_acronym else [text]


def _list_canonical_items(answer: str, synonyms: Synonyms) -> list[str]:
    """Split `answer` into list items, and return them without synonyms, plurals or generic words."""
    items = map(normalize_answer, SEPARATOR_PATTERN.split(synonyms.get(normalize_answer(answer), answer)))
    singular_items = (normalize_plurals(synonyms.get(item, item)) for item in items if item)
    return [_GENERIC_SUFFIX_PATTERN.sub("", _GENERIC_PREFIX_PATTERN.sub("", item)) for item in singular_items]


def _join_words(item: str) -> str:
    """Remove the spaces between letters, so that "x ray" equals "xray"."""
    return re.sub(r"(?<=[a-z]) (?=[a-z])", "", item)
