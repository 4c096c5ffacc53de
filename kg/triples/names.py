"""Compute the key by which an entity is found: the normalized tokens of its name, joined by spaces.

Case, Unicode form, Latin diacritics, punctuation, hyphens between words and possessives are ignored. Signs
and comparators belong to the adjacent token, so "HER2", "HER2-" and "HER2+" have no token in common.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import polars as pl

HYPHEN = r"[-‐‑‒–﹣－]"
SIGN = r"[+＋⁺₊−⁻₋±]"
APOSTROPHE = r"['’‘`´＇]"
# A hyphen is a minus sign only if one side has no word character (\B): "HER2-", "-2.5".
TOKEN_PATTERN = rf"""(?x)
    (?: [<>≤≥⩽⩾＜＞] =? \s* )?
    (?:
        (?: \B{HYPHEN} | {SIGN} )? (?: \B\. )? \d+ (?: [.,]\d+ )*
        | [\p{{L}}\p{{Nl}}\p{{No}}] (?: \d\.\d | [\p{{L}}\p{{M}}\p{{N}}\u00ad] | {APOSTROPHE}\p{{L}} )*
    )
    (?: \+/{HYPHEN} | {SIGN}+ | {HYPHEN}\B | \s* \( (?: {SIGN} | {HYPHEN} ) \) )?
    | \( (?: {SIGN} | {HYPHEN} ) \) | [<>] =? | [\p{{Sm}}%％--|｜] \p{{M}}*
"""
SEPARATOR = "\0"  # between tokens until normalization has removed the whitespace inside them
# (pattern, replacement), applied in order to the lowercase NFKD form.
REPLACEMENTS = (
    (r"(\p{Latin})\p{M}+", "$1"),
    (r"['’‘`ʼ]s\b| \u0301s\b", ""),
    (r"['’‘`ʼ()\u00ad]| \u0301|\s", ""),
    (r"[‐‒–−]", "-"),
    (r"\+/-", "±"),
    (r"[≤⩽]", "<="),
    (r"[≥⩾]", ">="),
    (SEPARATOR, " "),
)


class Token(NamedTuple):
    """A normalized token. `start` and `end` are its character offsets in the original text."""

    text: str
    start: int
    end: int


def normalize_names(names: pl.Series | Iterable[str]) -> pl.Series:
    """Return the key of each of `names`. This is far faster than calling `normalize_name` on each."""
    matches = _match_tokens(names if isinstance(names, pl.Series) else _create_series(names))
    return _normalize_tokens(matches.list.join(SEPARATOR))


@lru_cache(maxsize=4096)
def normalize_name(text: str) -> str:
    """Return the key of `text`, which is empty if it has only punctuation."""
    return normalize_names([text]).item()


def tokenize_name(text: str) -> list[Token]:
    """Split `text` into tokens. The key of a span of tokens is their `text`, joined by spaces."""
    matches = _match_tokens(_create_series([text])).item()
    tokens, end = [], 0
    for match, normalized_text in zip(matches, _normalize_tokens(matches), strict=True):
        start = text.index(match, end)
        end = start + len(match)
        tokens.append(Token(normalized_text, start, end))
    return tokens


def _create_series(texts: Iterable[str]) -> pl.Series:
    # Undecodable command-line arguments contain lone surrogates, which polars rejects.
    return pl.Series([text.encode(errors="replace").decode() for text in texts], dtype=pl.String)


def _match_tokens(texts: pl.Series) -> pl.Series:
    return texts.str.extract_all(TOKEN_PATTERN)


def _normalize_tokens(tokens: pl.Series) -> pl.Series:
    # Uppercasing first approximates case folding, which polars lacks: "ß" becomes "ss".
    expression = pl.first().str.normalize("NFKD").str.to_uppercase().str.to_lowercase()
    for pattern, replacement in REPLACEMENTS:
        expression = expression.str.replace_all(pattern, replacement)
    return tokens.to_frame().select(expression).to_series()
