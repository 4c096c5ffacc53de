"""Questions about invented triples. The parser uses only n-grams unless a test passes `embed`."""

import json

import pytest

from kg.query.knowledge import Knowledge
from kg.query.parser import QuestionKind
from kg.triples.store import TripleStore
from kg.triples.triple import Triple

TRIPLES = """
gout|treatment|velotrine
gout|contraindication|marozepam
gout|symptom|joint pain
obesity|causes|hypertension
hypertension|causes|stroke
bladder|function|storing urine
cyst|treatment|drainage
abscess|treatment|antibiotics
"""


def create_knowledge(text=TRIPLES, **options):
    triples = [Triple(*line.strip().split("|"), "test") for line in text.strip().splitlines()]
    return Knowledge(TripleStore.from_triples(triples), **options)


@pytest.fixture(scope="module")
def knowledge():
    return create_knowledge()


def test_answer_cites_its_triple_and_shows_its_query(knowledge):
    answer = json.loads(json.dumps(knowledge.ask("How is gout treated?").to_dict()))
    assert answer["facts"] == [
        {"head": "gout", "relation": "treatment", "tail": "velotrine", "source": "test"}
    ]
    assert answer["query"]["directions"] == ["forward"]


def test_ask_answers_each_question_of_a_batch(knowledge):
    answers = knowledge.ask(
        ["What causes hypertension?", "What does hypertension cause?", "What causes gout?"]
    )
    assert [answer.answer for answer in answers] == ["obesity", "stroke", "unknown"]


def test_execute_uses_the_supplied_entity_unless_the_question_names_one(knowledge):
    assert knowledge.execute(knowledge.parse("How is this lesion treated?"), "cyst").answer == "drainage"
    assert knowledge.execute(knowledge.parse("What is the treatment?"), "cyst").answer == "drainage"
    assert knowledge.execute(knowledge.parse("How is the abscess treated?"), "cyst").answer == "antibiotics"


def test_execute_restricts_an_image_answer_to_the_supplied_names(knowledge):
    parse = knowledge.parse("Which organ in the picture can hold urine?")
    assert (parse.kind, parse.description) == (QuestionKind.IMAGE_ANSWER, "hold urine")
    assert knowledge.list_subjects(parse) == ["storing urine"]
    assert knowledge.execute(parse, "storing urine", among=["bladder", "cyst"]).answer == "bladder"
    assert knowledge.execute(parse, "storing urine", among=["cyst"]).abstained
