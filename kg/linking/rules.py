"""Define the lexical rules of linking: text normalization, and filters for ambiguous names and mentions."""

import re
from functools import lru_cache

from spacy.lang.en.stop_words import STOP_WORDS

# Both `re` and polars run this pattern. Punctuation is a token, so no name matches across a comma.
TOKEN_PATTERN = re.compile(r"[^\W_]+(?:['’][sS]\b)?|[^\w\s'’‐‑–-]")
# This token is ignored, so that "tail of the pancreas" matches "tail of pancreas".
DEFINITE_ARTICLE = "the"

# The first matching rule applies. Its result need not be a word, only equal for singular and plural.
PLURAL_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(..)ies$", r"\1y"),
        (r"(var|append|forn|matr)ices$", r"\1ix"),
        (r"\b(cort|ap|vert|ind)ices$", r"\1ex"),
        (r"(caly|phalan|menin)[cg]es$", r"\1x"),
        (r"(...(?:os|ys)|thes|stas|ctas|pelv|test)es$", r"\1is"),
        (r"(ss|sh|ch|x|..us)es?$", r"\1"),
        (r"([^siu])s$", r"\1"),
        (r"(..)ae$", r"\1a"),
        (r"(...[^i])i$", r"\1us"),
        (r"(diverticul|acetabul|\batri|\bsept|\bosti|\bhil)a$", r"\1um"),
        (r"foramina$", "foramen"),
    ]
]

# fmt: off
# Captions use these words in an imaging sense, so they match only a concept's preferred name:
# "gas" must not link to "flatulence" through a synonym.
IMAGING_WORDS = {
    "air", "attenuation", "contrast", "cut", "cutting", "density", "enhancement", "faint", "gas", "intensity",
    "opacity", "phase", "plane", "section", "shadow", "signal", "slice", "uptake", "view", "window",
}
# With a modifier, these words denote a part of another structure: "femoral head" must not link to "head".
PART_WORDS = {
    "arm", "body", "carina", "crown", "foot", "fundus", "head", "horn", "infundibulum", "limb", "lip", "neck",
    "root", "tail", "trunk", "wing",
}
# A synonym that only omits one of these words from the preferred name is broader than its concept:
# "diaphragmatic hernia" must not link to "congenital diaphragmatic hernia".
RESTRICTIVE_WORDS = {
    "abnormal", "acquired", "acute", "benign", "bilateral", "chronic", "congenital", "familial", "hereditary",
    "left", "malignant", "peripheral", "primary", "recurrent", "right", "secondary", "spontaneous",
    "unilateral",
}
# fmt: on
NEGATION_WORDS = {"no", "non", "not", "without"}
# Matches the letter that British spelling adds in "haemorrhage", "oedema" and "tumour".
BRITISH_SPELLING_PATTERN = re.compile(r"[ao](?=e)|(?<=\w\wo)u(?=r)")
PREMODIFIER_PATTERN = re.compile(r"(\w{3}(al|ic|ac|ar|ary|ine|ior|oid)|arrow)[ -]$", re.IGNORECASE)
POSTMODIFIER_PATTERN = re.compile(r"( (and|or) \w+)? of\b", re.IGNORECASE)


@lru_cache(maxsize=1 << 19)
def stem_token(token: str) -> str:
    """Lowercase `token`, and remove its possessive and plural suffixes."""
    word = token.lower().removesuffix("'s").removesuffix("’s")
    if len(word) > 3 and word[-1] in "saei":
        for pattern, replacement in PLURAL_RULES:
            if pattern.search(word):
                return pattern.sub(replacement, word)
    return word


def extract_stems(text: str) -> list[str]:
    return [stem for stem in map(stem_token, TOKEN_PATTERN.findall(text)) if stem != DEFINITE_ARTICLE]


def normalize_text(text: str) -> str:
    """Return the canonical form of a name or mention: its stems, joined by spaces."""
    return " ".join(extract_stems(text))


def is_linkable_name(name: str, is_preferred: bool) -> bool:
    """Return whether a terminology's `name` is specific enough to be matched in captions."""
    if _is_acronym(name, max_length=5):
        return False
    return _has_content_word(name) and (is_preferred or stem_token(name) not in IMAGING_WORDS)


def is_linkable_mention(caption: str, start: int, end: int) -> bool:
    """Return whether `caption[start:end]` is specific enough to be linked in its context."""
    text = caption[start:end]
    if stem_token(text) in PART_WORDS and (
        PREMODIFIER_PATTERN.search(caption, 0, start) or POSTMODIFIER_PATTERN.match(caption, end)
    ):
        return False
    # "PET" must not link to "pet", but "LUNG" must link to "lung".
    return _has_content_word(text) and not _is_acronym(text, max_length=3)


def is_broader_synonym(synonym: str, preferred_name: str) -> bool:
    """Return whether `preferred_name` has every word of `synonym`, and adds one of `RESTRICTIVE_WORDS`."""
    synonym_stems, name_stems = set(extract_stems(synonym)), set(extract_stems(preferred_name))
    return synonym_stems < name_stems and not RESTRICTIVE_WORDS.isdisjoint(name_stems - synonym_stems)


def is_name_in_mention(name: str, mention: str) -> bool:
    """Return whether `mention` has every word of `name` up to spelling, and adds no negation.

    This rejects an approximate match whose name adds or replaces a qualifier, such as "left" or "type 2".
    """
    name_words, mention_words = _extract_words(name), _extract_words(mention)
    if "".join(name_words) == "".join(mention_words):
        return True
    if NEGATION_WORDS.intersection(mention_words).difference(name_words):
        return False
    return all(
        any(_is_spelling_variant(word, mention_word) for mention_word in mention_words) for word in name_words
    )


def _extract_words(text: str) -> list[str]:
    """Return the stems of `text` in American spelling, without punctuation and "of"."""
    stems = extract_stems(text)
    return [BRITISH_SPELLING_PATTERN.sub("", stem) for stem in stems if stem.isalnum() and stem != "of"]


def _is_spelling_variant(first_word: str, second_word: str) -> bool:
    """Return whether the words are equal, or differ by one inserted letter after the third.

    Substitutions and prefixes change the meaning too often: arteritis/arthritis, typical/atypical.
    """
    shorter_word, longer_word = sorted((first_word, second_word), key=len)
    if len(shorter_word) < 5 or len(longer_word) != len(shorter_word) + 1 or not longer_word.isalpha():
        return shorter_word == longer_word
    return any(
        longer_word[:index] + longer_word[index + 1 :] == shorter_word for index in range(3, len(longer_word))
    )


def _has_content_word(text: str) -> bool:
    """Return whether `text` has a token of 3 or more characters that is not a stop word or a number."""
    tokens = TOKEN_PATTERN.findall(text.lower())
    return any(len(token) > 2 and not token.isdigit() and token not in STOP_WORDS for token in tokens)


def _is_acronym(text: str, max_length: int) -> bool:
    """Return whether `text` is a short form such as CT, CTs or T2, of at most `max_length` characters."""
    return len(text) <= max_length and text.isalnum() and sum(not char.islower() for char in text) >= 2
