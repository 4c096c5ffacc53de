"""Reduce names, answers and questions to comparable keys."""

import re
import zlib

from ..knowledge import Parse, QuestionKind, normalize_name, stem_word


def reduce_word(word: str) -> str:
    """Apply `stem_word` until the word is stable. One pass leaves "kidney" and "kidneys" unequal."""
    return word if (stem := stem_word(word)) == word else reduce_word(stem)


def list_stems(text: str) -> tuple[str, ...]:
    return tuple(reduce_word(word) for word in normalize_name(text).split() if word != "the")


def split_phrases(text: str) -> list[str]:
    """Split a list such as "Colon, Small Bowel" into its items."""
    return [phrase for phrase in map(str.strip, re.split("[,;] ", text)) if normalize_name(phrase)]


def hash_texts(*texts: str) -> int:
    return zlib.crc32("\n".join(map(normalize_name, texts)).encode())


def hash_question_form(question: str, parse: Parse) -> int:
    """Hash the route and relation of an image route's question, or else the words outside its entities."""
    if parse.kind in (QuestionKind.IMAGE_SUBJECT, QuestionKind.IMAGE_ANSWER):
        return hash_texts(parse.kind, str(parse.relation), str(parse.direction))
    entity_stems = {stem for entity in parse.entities for stem in list_stems(entity.name)}
    return hash_texts(" ".join(sorted(set(list_stems(question)) - entity_stems)))
