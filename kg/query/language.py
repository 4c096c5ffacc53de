"""Stem and inflect English words, and match the word classes and patterns of `language.yaml`."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

LANGUAGE_FILE = Path(__file__).with_name("language.yaml")
# Normalized words are lowercase, so none equals a mask.
MASK, SECOND_MASK = "X", "Y"
SUFFIX_PATTERN = re.compile(r"(?:(?<=\w{3})(?:ie[sd]|y|ing|ed|es|e|(?<![siu])s)|(?<=^us)(?:e[sd]?|ing))$")
DOUBLED_CONSONANT_PATTERN = re.compile(r"(?<=\w{2})([bdglmnprt])\1$")


@cache
def load_language() -> dict[str, Any]:
    return YAML(typ="safe").load(LANGUAGE_FILE)


@lru_cache(maxsize=65536)
def stem_word(word: str) -> str:
    """Remove an inflectional suffix, so that "cause", "causes", "caused" and "causing" are equal."""
    word = load_language()["irregular_forms"].get(word, word)
    return DOUBLED_CONSONANT_PATTERN.sub(r"\1", SUFFIX_PATTERN.sub("", word))


def add_s(word: str) -> str:
    """Return the regular plural of a noun, or the third person of a verb."""
    if re.search(r"[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    return f"{word}es" if word.endswith(("s", "x", "ch", "sh")) else f"{word}s"


def add_ed(word: str) -> str:
    """Return the regular past participle of a verb."""
    return re.sub(r"(?<=[^aeiou])y$", "i", word).removesuffix("e") + "ed"


@cache
def get_word_class(name: str) -> frozenset[str]:
    """Return the words of a class, with the plurals of those that are not function words."""
    classes = load_language()["word_classes"]
    words = set(classes[name].split())
    return frozenset(words | set(map(add_s, words.difference(classes["function"].split()))))


@lru_cache(maxsize=65536)
def is_in_class(word: str, *class_names: str) -> bool:
    return any(word in get_word_class(name) for name in class_names)


@cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a pattern of `language.yaml`, given by name or literally, to match whole words."""

    def expand_class(match: re.Match[str]) -> str:
        words = [MASK] if match[1] == "entity" else sorted(get_word_class(match[1]))
        return rf"(?:{'|'.join(map(re.escape, words))})(?!\S)"

    source = load_language()["patterns"].get(pattern, pattern).replace("\n", "")
    return re.compile(rf"(?<!\S)(?:{re.sub(r'\{([a-z_]+)\}', expand_class, source)})(?!\S)")


def find_spans(pattern: str, words: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the start and end index in `words` of each match of `pattern`."""
    text = " ".join(words)
    for match in compile_pattern(pattern).finditer(text):
        start = text.count(" ", 0, match.start())
        yield start, start + match[0].count(" ") + 1


@lru_cache(maxsize=4096)
def list_variants(word: str) -> tuple[str, ...]:
    """Return `word`, followed by its candidate British or American spellings and their inflections."""
    variants = [word]
    for pattern, replacement in load_language()["name_variants"]:
        variants += [
            variant[: match.start()] + replacement + variant[match.end() :]
            for variant in variants[:3]
            for match in re.finditer(pattern, variant)
        ]
    return tuple(dict.fromkeys(variants))
