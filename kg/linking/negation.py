"""Detect negated mentions, with negspacy's NegEx triggers and scopes that are limited to a noun phrase."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

from negspacy.negation import Negex
from negspacy.termsets import termset
from spacy.language import Language
from spacy.pipeline import Sentencizer
from spacy.tokens import Doc, Token

# fmt: off
# In captions, these clinical triggers describe a finding ("free air"), a doubt or the purpose of a scan.
# "not" negates a noun phrase only in the contexts that ADDED_PHRASES lists.
REMOVED_PHRASES = {
    "doubt", "evaluate for", "free", "r/o", "ro", "rule out", "unlikely", "versus",
    "cannot", "cant", "never", "not", "was not", "were not",
}
CONTRACTION_PATTERN = re.compile(r"n'?t$")  # `_normalize_token` expands these, so they never match
AUXILIARIES = {"is", "are", "was", "were", "has", "have", "had", "can", "could"}
PASSIVE_AUXILIARIES = ("is", "are", "was", "were", "been", "can be", "could be")
OBSERVATION_PARTICIPLES = (
    "apparent", "appreciated", "demonstrated", "depicted", "detected", "evident", "found", "identified",
    "noted", "observed", "present", "seen", "visible", "visualised", "visualized",
)
OBSERVATION_VERBS = (
    "contain", "demonstrate", "detect", "find", "have", "identify", "indicate", "reveal", "see", "show",
    "showing", "suggest",
)
ADDED_PHRASES = {
    "preceding_negations": [
        "absences of", "absent", "disappearance of", "excluded", "excludes", "excluding", "lack of", "lacks",
        "neither", "nor", "resolution of", "ruling out", "but not", "and not", ", not", "not a", "not an",
        *map(" ".join, product(("not", "failed to", "fails to"), OBSERVATION_VERBS)),
    ],
    "following_negations": [
        *map(" ".join, product(("not", "no longer", "not be", "not been"), OBSERVATION_PARTICIPLES)),
        *map(" ".join, product(PASSIVE_AUXILIARIES, ("absent", "excluded", "resolved", "ruled out"))),
        *map(" ".join, product(("has", "have", "had"), ("disappeared", "resolved"))),
    ],
    "pseudo_negations": [
        *map(" ".join, product(
            ("almost complete", "incomplete", "near complete", "nearly complete", "partial"), ("resolution",)
        )),
        *map(" ".join, product(
            ("not", "not be", "not been"), ("assessed", "distinguished", "exclude", "excluded", "ruled out")
        )),
        "not well", "with and without", "with or without", "without contrast", "without intravenous contrast",
        "without iv contrast",
    ],
    "termination": [
        ";", ":", "whereas", "while", "where", "due to",
        "demonstrated", "demonstrates", "demonstrating", "indicating", "note", "revealed", "revealing",
        "reveals", "showed", "showing", "shows", "suggesting",
        "and a", "and an", "and the", ", a", ", an", ", the",
    ],
}
# These adverbs may separate the words of a trigger, as in "not clearly seen", and do not change its meaning.
SKIPPED_ADVERBS = {
    "also", "clearly", "completely", "confidently", "definitely", "definitively", "effectively", "entirely",
    "fully", "now", "subsequently", "therefore", "thus", "totally",
}
PREPOSITIONS = {
    "after", "along", "around", "at", "between", "by", "during", "for", "from", "in", "inside", "into", "of",
    "on", "over", "through", "to", "with", "within",
}
# "No evidence of X" denies X, whereas "no ossification of X" does not.
TRANSPARENT_NOUNS = {
    "absence", "area", "areas", "changes", "collection", "diagnosis", "disappearance", "evidence", "feature",
    "features", "finding", "findings", "foci", "focus", "history", "indication", "indications", "lack",
    "possibility", "presence", "recurrence", "resolution", "sign", "signs", "suggestive", "symptoms", "trace",
    "visualisation", "visualization",
}
# A conjunct that starts with one of these describes something present: "no effusion and mild cardiomegaly".
PRESENCE_MODIFIERS = {
    "decreased", "diffuse", "dilated", "enlarged", "extensive", "few", "giant", "huge", "hypoplastic",
    "increased", "intact", "large", "marked", "massive", "mild", "minimal", "moderate", "multiple", "new",
    "normal", "only", "patent", "persistent", "presence", "prominent", "reduced", "residual", "several",
    "severe", "slight", "small", "some", "stable", "two",
}
# fmt: on
# The adjective "absent" applies to anatomy, so a disorder in a later conjunct is outside its scope.
DISORDER_PATTERN = re.compile(
    r"(?:cyst|mass|effusion|lesion|tumou?r|itis|oma|osis|megaly|plasia|cele)(?:e?s)?$"
)
MAX_LIST_ITEM_LENGTH = 4
FUNCTION_WORDS = {*AUXILIARIES, "and", "be", "been", "but", "patient"}


class NegationDetector:
    """Flag the mentions that a text denies, or reports as absent or resolved."""

    def __init__(self, nlp: Language) -> None:
        phrases = {
            kind: [p for p in defaults if p not in REMOVED_PHRASES and not CONTRACTION_PATTERN.search(p)]
            + ADDED_PHRASES[kind]
            for kind, defaults in termset("en_clinical").get_patterns().items()
        }
        self.vocab, self.tokenizer, self.sentencizer = nlp.vocab, nlp.tokenizer, Sentencizer()
        self.negex = Negex(nlp, "negex", phrases)
        # Every trigger has one of these words, so a text without any needs no tokenization.
        triggers = phrases["preceding_negations"] + phrases["following_negations"]
        cues = {
            next(word for word in re.findall(r"\w+", trigger) if word not in FUNCTION_WORDS)
            for trigger in triggers
        }
        self.cue_pattern = re.compile(rf"\b(?:{'|'.join(sorted(cues))}|cannot)\b|n['’]t\b", re.IGNORECASE)

    def flag_spans(self, text: str, spans: Sequence[tuple[int, int]]) -> list[bool]:
        """Return whether `text` negates each of `spans`, which are (start, end) character offsets."""
        if not self.cue_pattern.search(text):
            return [False] * len(spans)
        tokens = [token for token in self.tokenizer(text) if not _is_skipped(token)]
        doc = self.sentencizer(Doc(self.vocab, list(map(_normalize_token, tokens))))
        offsets = [
            (tokens[scope[0]].idx, tokens[scope[-1]].idx + len(tokens[scope[-1]]))
            for scope in self._iter_scopes(doc)
            if scope
        ]
        return [any(first <= start < last for first, last in offsets) for start, _ in spans]

    def _iter_scopes(self, doc: Doc) -> Iterator[range]:
        """Yield the indices of the tokens that each trigger negates."""
        preceding, following, terminating = self.negex.process_negations(doc)
        words = [token.text for token in doc]
        clause_starts = {0, len(doc), *(sentence.start for sentence in doc.sents)}
        clause_starts |= {*_iter_clause_conjunctions(doc)}
        predicate_indices = {index for _, start, end in following for index in range(start, end)}
        clause_starts |= {start for _, start, _ in terminating if start not in predicate_indices}
        for _, start, end in preceding:
            if not predicate_indices.intersection(range(start, end)):  # the "absent" of "is absent"
                clause_end = min(index for index in clause_starts if index >= end)
                yield range(end, _find_object_end(words, end, clause_end))
        for _, start, _ in following:
            yield _find_subject(words, max(index for index in clause_starts if index <= start), start)


def _is_skipped(token: Token) -> bool:
    return token.is_space or token.lower_ in SKIPPED_ADVERBS


def _normalize_token(token: Token) -> str:
    """Return the lowercase text of `token`, with the parts of a contraction such as "can't" expanded."""
    return token.norm_ if token.norm_ in ("can", "not") else token.lower_


def _iter_clause_conjunctions(doc: Doc) -> Iterator[int]:
    """Yield the index of the last "and", or else the last comma, between two auxiliaries of a sentence."""
    for sentence in doc.sents:
        for start, end in pairwise(token.i for token in sentence if token.text in AUXILIARIES):
            indices = {token.text: token.i for token in doc[start:end]}
            if index := indices.get("and", indices.get(",")):
                yield index


def _is_preposition(words: Sequence[str], index: int) -> bool:
    """Return whether `words[index]` starts a phrase that is outside the scope of a negation."""
    return words[index] in PREPOSITIONS and not (
        words[index] == "of" and words[index - 1] in TRANSPARENT_NOUNS
    )


def _find_object_end(words: Sequence[str], start: int, clause_end: int) -> int:
    """Return the end of the noun phrase or list at `start`, which follows a trigger."""
    separators = [index for index in range(start, clause_end) if words[index] in (",", "and")]
    end = next((index for index in range(start, clause_end) if _is_preposition(words, index)), clause_end)
    for previous_index, index, next_index in zip(
        [None, *separators], separators, [*separators[1:], end], strict=False
    ):
        if index >= end:
            break
        conjunct = words[index + 1 : min(next_index, end)]
        if not conjunct:  # ", and" continues only a list: "no mass, effusion, and pneumothorax"
            if previous_index is None or index - previous_index - 1 > MAX_LIST_ITEM_LENGTH:
                return index
            continue
        is_disorder = words[start - 1] == "absent" and any(map(DISORDER_PATTERN.search, conjunct))
        if is_disorder or (conjunct[0] in PRESENCE_MODIFIERS and "or" not in words[index:end]):
            return index
    return end


def _find_subject(words: Sequence[str], clause_start: int, predicate_start: int) -> range:
    """Return the subject of a predicate, without the prepositional phrases before or after it."""
    start, end = clause_start, predicate_start
    for index in range(clause_start, predicate_start):
        if _is_preposition(words, index):
            end = min(end, index)
        elif end < index and words[index] in (",", "the") and words[index - 1] not in PREPOSITIONS:
            start, end = index, predicate_start
    return range(start, end)
