"""Answer normalization, shared by splitting, training and scoring."""

import unicodedata
from functools import lru_cache
from itertools import chain

import regex

MAX_NORMALIZATION_PASSES = 8
UNIT_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
TEEN_NUMBER_WORDS = (
    *("ten", "eleven", "twelve", "thirteen", "fourteen"),
    *("fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
TENS_NUMBER_WORDS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
NUMBER_VALUES = {
    **{word: value for value, word in enumerate(("zero", *UNIT_NUMBER_WORDS, *TEEN_NUMBER_WORDS))},
    **{word: 10 * index for index, word in enumerate(TENS_NUMBER_WORDS, 2)},
}

_CHARACTER_MAP = str.maketrans(
    dict.fromkeys("‐‒–", "-")
    | dict.fromkeys("_|\N{REPLACEMENT CHARACTER}", " ")
    | dict.fromkeys("'’", "")
    | {"⁄": "/", "×": " x ", "≤": "<=", "≥": ">=", "&": " and "}
)
# NFKC would turn 10³ into 103 and 1½ into 11/2, so these substitutions run before it.
_PRE_NFKC_SUBSTITUTIONS = (
    (regex.compile(r"[\p{Cf}\p{Variation_Selector}]"), ""),
    (regex.compile(r"(?<=\d)(?=⁻?[⁰¹²³⁴-⁹])"), "^"),
    (regex.compile(r"(?=[¼-¾⅐-⅞])"), " "),
)
# A pattern that starts with `\d\K` skips to the next digit, whereas `(?<=\d)` is tried at every character.
_SUBSTITUTIONS = tuple(
    (regex.compile(pattern), replacement)
    for pattern, replacement in (
        (r"−(?=\w|\.\d)", "-"),
        (r"\+ ?/ ?[-−]", " ± "),
        (r"!=", "≠"),
        (r"--?>", "→"),
        (r"(?<=\d\s*[cm]m)\^(?=\d)", ""),  # cm^2
        (r"\d(?:\s*[cm]m)?\K\s*[x*]\s*(?=\.?\d)", " x "),  # 3x4
        (r"\d\K(?=(?:[cm]m[23]?|ml|cc|[mk]g|hu)\b)", " "),  # 5cm
        (r"\d\K\s*([-/])\s+(?=\d)", r"\1"),  # 3 - 4
        # A hyphen that means "negative" becomes U+2212, which is a symbol and so a token.
        (r"-(?=(?:\p{L}\w{0,3}[-+−]){1,6}(?!\w))", " − "),  # ER-PR+
        (r"(?<=[\w+/(])-(?![\w-]|\.\d)|(?<!-)-(?=\s*(?:$|[)\],;/]|\.(?!\d)))", " − "),  # Rh-, Rh (-), -/+
    )
)
_COMPOUND_NUMBER_PATTERN = regex.compile(
    r"\b(\L<tens>)(?:-|\s+)(\L<units>)\b", tens=TENS_NUMBER_WORDS, units=UNIT_NUMBER_WORDS
)
# "a" is also a label (hepatitis A, A positive), so it is an article only in these contexts.
_INDEFINITE_ARTICLE_PATTERN = regex.compile(
    r"""
    a (?=\s)
    (?<= (?: ^\W{0,8} | [,;:.(]\s* | \b
        (?: is|are|was|be|has|have|there|this|that|it|not|and|or|in|on|of|to|with|within|without|for|from
          | by|as|at|like|likely|probably|possibly|yes|no|see|(?:show|contain|suggest|indicate)s? ) \s+ ) a )
    (?= \s+ ["“]?
        (?! (?: positive|negative|pos|neg|lines?|waves?|fib|mode|profile|and|or|to|vs|versus|is|b ) \b ) \w )
    """,
    regex.VERBOSE,
)
_TOKEN_PATTERN = regex.compile(
    r"""
    (?: (?<![\w.]) -? \.? (?=\d) )?                    # sign and decimal point: -5, .5
    [\p{L}\p{N}] [\p{L}\p{M}\p{N}]*                    # word
    (?: (?<=\d) (?: [-.,/:] | \^-? ) (?=\d) [\p{L}\p{M}\p{N}]+ )*    # compound number: 2.5, 1/2, 3-4, 10^3
    (?: (?<=\b[tr]2) \* (?!\*) )?                      # T2*, but not Markdown's **T2**
    | [<>]= | [\p{Sm}\p{So}\p{Sc}%‰]                   # symbol: +, ≠, ↑, °
    """,
    regex.VERBOSE,
)
_DECIMAL_PATTERN = regex.compile(r"(?<![\w.])(\d*)\.(\d+)(?!\.?\d)")
_GROUPED_INTEGER_PATTERN = regex.compile(r"(?<![\w.,])[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")


@lru_cache(maxsize=2**16)
def normalize_answer(text: str) -> str:
    """Return the canonical form of `text`, which is equal for equivalent answers. The function is idempotent.

    Case, punctuation, articles and number formatting are removed. Signs, symbols and the label "A" are kept.
    """
    # Iterate to a fixed point, because removing punctuation can create another match: "3, x 4".
    for _ in range(MAX_NORMALIZATION_PASSES):
        previous_text, text = text, _normalize_once(text)
        if text == previous_text:
            break
    return text


def _normalize_once(text: str) -> str:
    tokens = _tokenize(text)
    if not tokens:
        return " ".join(text.split())
    tokens = [token for token in tokens[:-1] if token not in ("an", "the")] + tokens[-1:]
    # Quote a label that would be parsed as an article after punctuation removal: "A-frame".
    return _INDEFINITE_ARTICLE_PATTERN.sub('"a"', " ".join(tokens))


def _tokenize(text: str) -> list[str]:
    text = " ".join(filter(None, map(_normalize_characters, text.split())))
    for pattern, replacement in _SUBSTITUTIONS:
        text = pattern.sub(replacement, text)
    if any(word in text for word in TENS_NUMBER_WORDS):
        text = _COMPOUND_NUMBER_PATTERN.sub(
            lambda match: f" {NUMBER_VALUES[match[1]] + NUMBER_VALUES[match[2]]} ", text
        )
    return list(chain.from_iterable(map(_tokenize_word, _INDEFINITE_ARTICLE_PATTERN.sub(" ", text).split())))


@lru_cache(maxsize=2**16)
def _normalize_characters(word: str) -> str:
    for pattern, replacement in _PRE_NFKC_SUBSTITUTIONS:
        word = pattern.sub(replacement, word)
    word = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", word).casefold())
    return " ".join(word.translate(_CHARACTER_MAP).split())


@lru_cache(maxsize=2**16)
def _tokenize_word(word: str) -> tuple[str, ...]:
    return tuple(map(_normalize_number, _TOKEN_PATTERN.findall(word)))


def _normalize_number(token: str) -> str:
    """Convert a number word to digits, and remove trailing zeros and thousands separators."""
    if token.isalpha():
        return str(NUMBER_VALUES.get(token, token))
    token = _DECIMAL_PATTERN.sub(lambda match: f"{match[1] or 0}.{match[2]}".rstrip("0").rstrip("."), token)
    return _GROUPED_INTEGER_PATTERN.sub(lambda match: match[0].replace(",", ""), token)
