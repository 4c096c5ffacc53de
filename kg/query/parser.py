"""Parse a question into clauses that the executor can run, or give the reason why it cannot be read."""

from dataclasses import replace

from .catalog import Catalog
from .classifier import QuestionClassifier
from .clause_reader import ClauseReader
from .language import MASK
from .linker import EntityLinker
from .parse import IMAGE_REASON, Parse, QuestionKind, UnreadableError
from .selection import read_selection
from .syntax import (
    correct_spelling,
    distribute_terms,
    merge_coordinated_entities,
    split_clauses,
    split_predicates,
)
from .tokens import (
    Token,
    Tokens,
    apply_rewrites,
    create_tokens,
    find_phrases,
    list_masks,
    remove_phrases,
    replace_phrase,
    tokenize_question,
)

MAX_QUESTION_LENGTH = 1000
MAX_CLAUSES = 6


class QuestionParser:
    def __init__(self, catalog: Catalog, linker: EntityLinker, classifier: QuestionClassifier) -> None:
        self._catalog, self._linker, self._classifier = catalog, linker, classifier

    def parse_question(self, question: str) -> Parse:
        if len(question) > MAX_QUESTION_LENGTH:
            return Parse(
                QuestionKind.UNKNOWN, reason=f"The question has over {MAX_QUESTION_LENGTH:,} characters."
            )
        tokens = self._linker.mask_entities(question, tokenize_question(question))
        tokens = correct_spelling(apply_rewrites(tokens), self._catalog)
        if not tokens:
            return Parse(QuestionKind.UNKNOWN, reason="The question has no words.")
        entities = tuple(dict.fromkeys(entity for token in tokens for entity in token.entities))
        reader = ClauseReader(question, self._catalog, self._classifier)
        try:
            return replace(self._parse_tokens(reader, merge_coordinated_entities(tokens)), entities=entities)
        except UnreadableError as error:
            return Parse(error.kind, reason=str(error), entities=entities)

    def _parse_tokens(self, reader: ClauseReader, tokens: Tokens) -> Parse:
        mentions_image = bool(find_phrases("image_phrase", tokens))
        tokens = remove_phrases(tokens, find_phrases("image_phrase", tokens))
        positions = find_phrases("position_phrase", tokens)
        tokens = remove_phrases(tokens, positions)
        if not tokens:
            raise UnreadableError(IMAGE_REASON, QuestionKind.IMAGE)
        try:
            if presence := find_phrases("image_presence", tokens):
                tokens = replace_phrase(tokens, presence[0], create_tokens("which organ", presence[0]))
            if presence or (mentions_image and find_phrases("image_selection", tokens)):
                clause = read_selection(reader, tokens, self._catalog)
                return Parse(QuestionKind.IMAGE_ANSWER, (clause,), asks_presence=bool(presence))
            parse = self._parse_clauses(reader, self._mask_reference(tokens))
        except UnreadableError as error:
            if (mentions_image or positions) and error.kind == QuestionKind.UNKNOWN:
                raise UnreadableError(IMAGE_REASON, QuestionKind.IMAGE) from None
            raise
        if parse.may_be_visual and (mentions_image or positions or parse.kind == QuestionKind.IMAGE_SUBJECT):
            raise UnreadableError(IMAGE_REASON, QuestionKind.IMAGE)
        if parse.kind == QuestionKind.KNOWLEDGE and positions:
            clauses = tuple(reader.add_not_considered(clause, positions) for clause in parse.clauses)
            return replace(parse, clauses=clauses)
        return parse

    def _mask_reference(self, tokens: Tokens) -> Tokens:
        """Mask a phrase such as "this lesion", unless the question names an entity outside it."""
        for phrase in find_phrases("image_reference", tokens)[:1]:
            if not list_masks(remove_phrases(tokens, [phrase])):
                return replace_phrase(tokens, phrase, [Token(MASK, phrase[0].start, phrase[-1].end)])
        return tokens

    def _parse_clauses(self, reader: ClauseReader, tokens: Tokens) -> Parse:
        questions, statements = split_clauses(tokens)
        predicates = split_predicates(questions[0]) if len(questions) == 1 else []
        questions = [
            part for question in predicates or questions for part in distribute_terms(question, self._catalog)
        ]
        if len(questions) > MAX_CLAUSES:
            raise UnreadableError(f"The question has over {MAX_CLAUSES} parts.")
        clauses = tuple(
            reader.add_not_considered(reader.read_clause(question), statements) for question in questions
        )
        if len(clauses) > 1 and any(clause.object for clause in clauses):
            raise UnreadableError("A yes/no question cannot be combined with another question.")
        asks_shared = len(clauses[0].subject.entities) > 1 and (
            bool(find_phrases("shared_phrase", tokens))
            or (bool(find_phrases("singular_question", tokens)) and not clauses[0].subject.is_disjunction)
        )
        return Parse(
            QuestionKind.KNOWLEDGE
            if all(clause.subject.entities for clause in clauses)
            else QuestionKind.IMAGE_SUBJECT,
            clauses,
            is_intersection=not clauses[0].object and (asks_shared or len(predicates) > 1),
            may_be_visual=any(
                self._catalog.relations[clause.step.relation].entry.visible for clause in clauses
            ),
        )
