"""Match a question's description, such as "delivering gas", to a triple's text, such as "gas delivery"."""

import re
from collections.abc import Iterator

from ..knowledge import is_in_class
from .text import list_stems, split_phrases

# These follow an inflectional stem: "detoxicat", "detoxification" and "detoxif" all become "detox".
DERIVATION_PATTERN = re.compile(r"(?<=\w{4})(?:(?:ific|ic)?at(?:ion)?|if|ion|ag|ment)$")
CONJUNCTION_PATTERN = re.compile(r"\s+and\s+", re.IGNORECASE)


def list_roots(text: str) -> list[str]:
    """Return the words of `text` without suffixes, so that "storage of bile" equals "stores bile"."""
    roots = [DERIVATION_PATTERN.sub("", stem) for stem in list_stems(text)]
    return [root for index, root in enumerate(roots) if (index, root) != (1, "of")]


def iter_items(text: str) -> Iterator[str]:
    """Yield `text`, the items that it lists, and their conjuncts of several words.

    A single word shares its verb: "control heartbeat and breathing" does not yield "breathing".
    """
    yield text
    for phrase in split_phrases(text):
        yield phrase
        yield from (conjunct for conjunct in CONJUNCTION_PATTERN.split(phrase) if " " in conjunct)


def is_same_phrase(description: list[str], item: list[str]) -> bool:
    """Compare two lists of roots. Two words may be exchanged, and `item` may have more inner modifiers."""
    if len(description) < 2 or len(item) <= 2:
        return sorted(description) == sorted(item)
    omitted_roots = [root for root in item if root not in description and root != "and"]
    return (
        (description[0], description[-1]) == (item[0], item[-1])
        and [root for root in item if root in description] == description
        and not any(
            is_in_class(root, "function", "negation", "condition_preposition") for root in omitted_roots
        )
    )


def matches_description(description: str, text: str) -> bool:
    """Return whether `text` states all of `description`, whole or item by item."""
    items = list(map(list_roots, iter_items(text)))

    def has_item(phrase: str) -> bool:
        return any(is_same_phrase(list_roots(phrase), item) for item in items)

    conjuncts = [part for phrase in split_phrases(description) for part in CONJUNCTION_PATTERN.split(phrase)]
    return bool(conjuncts) and (has_item(description) or all(map(has_item, conjuncts)))
