"""Questions about invented triples, with no encoder and with one whose vectors are random."""

import json
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.errors import InputError
from kg.query.aliases import build_alias_table
from kg.query.knowledge import Knowledge, load_knowledge
from kg.query.parse import QuestionKind
from kg.query.relations import read_relations
from kg.triples.store import TripleStore
from kg.triples.triple import Triple
from tests.kg.factories import format_mrconso_row

TRIPLES = """
gout|INDICATION|velotrine
gout|CONTRAINDICATION|marozepam
porphyria|CONTRAINDICATION|quenzolol
bexitane|INDICATION|asthma
bexitane|INDICATION|gout
gout|symptom|joint pain
gout|symptom|fever
measles|symptom|rash, fever, cough
malaria|symptom|fever
velotrine|side effect|nausea
velotrine|dose|5 mg
velotrine|loading dose|20 mg
velotrine|mechanism of action|blocks xanthine oxidase
velotrine|interacts_with|quenzolol
velotrine|converted to|norvelotrine
obesity|causes|hypertension
hypertension|causes|stroke
HER2+ breast cancer|treatment|tuzomab
HER2- breast cancer|treatment|paxitel
hepatitis|treatment|rest
ALL|treatment|vinorel
ischemic colitis|treatment|fluids
myocardial infarction|treatment|stenting
heart attack|alias|myocardial infarction
bladder|function|storing urine
bladder|belong to|urinary system
liver|location|abdomen
cyst|treatment|drainage
abscess|treatment|antibiotics
"""


def create_store(text=TRIPLES):
    return TripleStore.from_triples(Triple(*line.split("|"), "test") for line in text.strip().splitlines())


def embed_randomly(sentences):
    """Imitate an untrained encoder, whose vectors share a large component."""
    return [3 + np.random.default_rng(zlib.crc32(text.encode())).normal(size=16) for text in sentences]


@pytest.fixture(scope="module", params=[None, embed_randomly], ids=["no_encoder", "random_encoder"])
def knowledge(request):
    return Knowledge(create_store(), request.param)


@pytest.mark.parametrize(
    ("question", "expected", "form"),
    [
        ("What is the treatment for gout?", "velotrine; bexitane", "lookup"),
        ("How is asthma treated?", "bexitane", "lookup"),
        ("What is velotrine used for?", "gout", "lookup"),
        ("Which drugs should not be used in gout?", "marozepam", "lookup"),
        ("What is an unsafe drug for gout?", "marozepam", "lookup"),
        ("Which treatment for gout should be avoided?", "marozepam", "lookup"),
        ("What causes hypertension?", "obesity", "lookup"),
        ("What caused my hypertension?", "obesity", "lookup"),
        ("What is caused by hypertension?", "stroke", "lookup"),
        ("What does hypertension lead to?", "stroke", "lookup"),
        ("How is HER2- breast cancer treated?", "paxitel", "lookup"),
        ("How is HER2-positive breast cancer treated?", "tuzomab", "lookup"),
        ("How is ALL treated?", "vinorel", "lookup"),
        ("How is ischaemic colitis treated?", "fluids", "lookup"),
        ("How are heart attacks treated?", "stenting", "lookup"),
        ("What is the loading dose of velotrine?", "20 mg", "lookup"),
        ("What is converted to norvelotrine?", "velotrine", "lookup"),
        ("Which system does the bladder belong to?", "urinary system", "lookup"),
        ("Which organ stores urine?", "bladder", "lookup"),
        ("My son has asthma. How is it treated?", "bexitane", "lookup"),
        ("How are cysts and abscesses treated?", "cyst: drainage. abscess: antibiotics", "lookup"),
        ("What are the causes and symptoms of stroke?", "cause: hypertension. symptom: unknown", "lookup"),
        ("Does obesity cause hypertension?", "yes", "check"),
        ("Do quenzolol and velotrine interact?", "yes", "check"),
        ("Is cough a symptom of measles?", "yes", "check"),
        ("Is marozepam safe in gout?", "no", "check"),
        ("Which symptom do gout and malaria share?", "fever", "intersection"),
        ("Which drug treats both gout and asthma?", "bexitane", "intersection"),
        ("What are the side effects of the drug that treats gout?", "nausea", "two_hop"),
        ("What causes the cause of stroke?", "obesity", "two_hop"),
    ],
)
def test_ask_answers_and_cites(knowledge, question, expected, form):
    answer = knowledge.ask(question)
    assert (answer.answer, answer.reason) == (expected, None)
    assert answer.query.form == form
    assert answer.facts
    assert set(answer.facts) <= set(knowledge.store.find_triples())


@pytest.mark.parametrize(
    "question",
    [
        "How is porphyria treated?",
        "What treats velotrine?",
        "What causes gout?",
        "Does hypertension cause obesity?",
        "Does velotrine cause insomnia?",
        "Is marozepam contraindicated in children?",
        "Which drugs do not treat gout?",
        "Which drugs are not contraindicated in gout?",
        "Which drugs should not be avoided in gout?",
        "Which drugs fail to treat gout?",
        "Which drugs are safe in gout?",
        "How is hepatitis A treated?",
        "how is hepatitis a treated",
        "How is viral hepatitis treated?",
        "How is asthma with eosinophilia treated?",
        "What is the treatment for pain in gout?",
        "How is breast cancer treated?",
        "How are all treated?",
        "What is the cost of a dose of velotrine?",
        "Why is gout treated?",
        "What causes primary hypertension?",
        "What is the treatment for drug hepatitis?",
        "Is velotrine the best treatment for gout?",
        "What is the wrong dose of velotrine?",
        "What is the starting dose of velotrine?",
        "Is velotrine the proper treatment for gout?",
        "How is gout IV treated?",
        "What is the worst treatment for gout?",
        "How does velotrine not lower pressure?",
        "How does velotrine resistance develop?",
        "What masks the side effects of velotrine?",
        "What treats asthma if bexitane fails?",
        "Do both velotrine and bexitane treat asthma?",
        "Which drug causes stroke?",
        "What is norvelotrine converted to?",
        "How is this lesion treated?",
        "Is the liver normal?",
        "",
        "gout " * 500,
    ],
    ids=lambda question: question[:50],
)
def test_ask_abstains_with_a_reason(knowledge, question):
    answer = knowledge.ask(question).to_dict()
    assert answer.pop("reason")
    del answer["query"]
    assert answer == {"answer": "unknown", "confidence": None, "facts": [], "total": 0, "abstained": True}


WORDS = (
    "what which is does not the of in and or both , . gout velotrine treats cause dose this image organ it if"
)


@given(st.lists(st.sampled_from(WORDS.split()), max_size=10))
def test_any_word_sequence_gets_facts_or_a_reason(knowledge, words):
    answer = knowledge.ask(" ".join(words))
    assert bool(answer.facts) != bool(answer.reason)


def test_answer_shows_its_query_and_its_conditions(knowledge):
    answer = knowledge.ask("How is asthma treated in a child?")
    assert json.loads(json.dumps(answer.to_dict()))["query"] == {
        "form": "lookup",
        "entities": ["asthma"],
        "relations": ["treatment"],
        "directions": ["forward"],
        "text": "(asthma, treatment, ?)",
        "not_considered": ["in a child"],
    }
    assert "Not considered: in a child\nFact: bexitane | INDICATION | asthma [test]" in str(answer)


@pytest.mark.parametrize(
    ("question", "expected", "not_considered"),
    [
        ("How does velotrine lower uric acid?", "blocks xanthine oxidase", "lower uric acid"),
        ("What does velotrine do to the kidney?", "blocks xanthine oxidase", "kidney"),
        ("What are the side effects of velotrine sodium?", "nausea", "sodium"),
        ("What are the side effects of 10 mg velotrine?", "nausea", "10 mg"),
        ("What is the biggest side effect of velotrine?", "nausea", "biggest"),
        ("What is velotrine HCl used for?", "gout", "HCl"),
        ("What is the pediatric treatment of asthma?", "bexitane", "pediatric"),
    ],
)
def test_ask_names_inexpressible_words_as_not_considered(knowledge, question, expected, not_considered):
    answer = knowledge.ask(question)
    assert (answer.answer, answer.reason) == (expected, None)
    assert answer.query.not_considered == (not_considered,)


@pytest.mark.parametrize(
    ("triple", "relation", "description"),
    [
        ("colon|function|absorb water", "function", "absorb nutrients"),
        ("iron|absorption|colon", "absorption", "nutrients"),
    ],
)
def test_selection_reads_verb_as_relation_only_if_graph_has_it(triple, relation, description):
    parse = Knowledge(create_store(triple)).parse(
        "Are there organs in the picture that can absorb nutrients?"
    )
    assert (parse.relation, parse.description) == (relation, description)


def test_ask_answers_a_batch_and_rejects_other_types(knowledge):
    answers = knowledge.ask(["What causes stroke?", "What causes gout?"])
    assert [answer.answer for answer in answers] == ["hypertension", "unknown"]
    with pytest.raises(InputError, match="must be a string, got NoneType"):
        knowledge.ask(None)


def test_long_answer_is_cut_and_gives_the_total():
    store = create_store("\n".join(f"gout|treatment|drug{index}" for index in range(30)))
    answer = Knowledge(store, max_facts=2).ask("What treats gout?")
    assert (answer.answer, len(answer.facts), answer.total) == ("drug0; drug1", 2, 30)
    assert str(answer).endswith("Showing 2 of 30 facts.")


@pytest.mark.parametrize(
    ("question", "kind"),
    [
        ("Is the liver normal?", QuestionKind.IMAGE),
        ("Where is the mass in this picture?", QuestionKind.IMAGE),
        ("Where is the liver in this picture?", QuestionKind.IMAGE),
        ("How is the disease on the left treated?", QuestionKind.IMAGE_SUBJECT),
        ("What is the function of the black hollow in this image?", QuestionKind.IMAGE_SUBJECT),
        ("Which organ in the picture stores urine?", QuestionKind.IMAGE_ANSWER),
        ("How is pancreatitis treated?", QuestionKind.KNOWLEDGE),
    ],
)
def test_parse_tells_whether_a_question_needs_the_image(knowledge, question, kind):
    assert knowledge.parse(question).kind == kind


def test_execute_uses_the_supplied_entity_unless_the_question_names_one(knowledge):
    assert knowledge.execute(knowledge.parse("How is this lesion treated?"), "cyst").answer == "drainage"
    assert knowledge.execute(knowledge.parse("What is the treatment?"), "cyst").answer == "drainage"
    assert knowledge.execute(knowledge.parse("How is the abscess treated?"), "cyst").answer == "antibiotics"
    assert knowledge.execute(knowledge.parse("How is pancreatitis treated?"), "cyst").abstained


def test_execute_restricts_an_image_answer_to_the_supplied_names(knowledge):
    parse = knowledge.parse("Which organ in the picture can hold urine?")
    assert parse.description == "hold urine"
    assert knowledge.list_subjects(parse) == ["storing urine"]
    assert knowledge.execute(parse, "storing urine", among=["bladder", "cyst"]).answer == "bladder"
    assert knowledge.execute(parse, "storing urine", among=["cyst"]).abstained


def test_retrieve_facts_starts_with_those_that_answer(knowledge):
    facts = knowledge.retrieve_facts("What are the symptoms of gout?", limit=3)
    assert [fact.tail for fact in facts[:2]] == ["joint pain", "fever"]
    assert "gout" in facts[2]
    assert knowledge.retrieve_facts("How is this lesion treated?", entities=["cyst"])[0].tail == "drainage"
    assert knowledge.retrieve_facts("Which organ in the picture can hold urine?")[0].head == "bladder"


def test_terminology_gives_aliases_but_not_ambiguous_ones(tmp_path):
    (tmp_path / "terms.obo").write_text(
        '[Term]\nid: T:1\nname: gout\nsynonym: "podagra" EXACT []\nsynonym: "GA" EXACT []\n'
        'synonym: "urate arthropathy" EXACT []\n[Term]\nid: T:2\nname: atrophy\nsynonym: "GA" EXACT []\n'
    )
    aliases = build_alias_table(create_store(), tmp_path, is_private=True)
    assert aliases.rows() == [("podagra", "gout", "OBO", True), ("urate arthropathy", "gout", "OBO", True)]
    answer, ambiguous_answer = Knowledge(create_store(), aliases=aliases).ask(
        ["What treats podagra?", "What treats GA?"]
    )
    assert answer.query.entities == ("gout",)
    assert "urate" not in json.dumps(answer.to_dict())
    assert ambiguous_answer.abstained


def test_umls_release_gives_restricted_aliases(factory):
    rows = [format_mrconso_row("C1", "Gout"), format_mrconso_row("C1", "Podagra", is_preferred=False)]
    aliases = build_alias_table(create_store(), factory.write_release(MRCONSO=rows))
    assert aliases.rows() == [("Podagra", "gout", "UMLS", True)]
    answer = Knowledge(create_store(), aliases=aliases).ask("What treats podagra?")
    assert answer.answer == "velotrine; bexitane"
    assert "podagra" not in json.dumps(answer.to_dict()).lower()


def test_relations_file_adds_wordings_for_the_graphs_own_relation(tmp_path):
    (tmp_path / "triples.csv").write_text("head,relation,tail\nvelotrine,REL_17,granite\n")
    (tmp_path / "relations.yaml").write_text(
        "REL_17:\n  - From which rock is HEAD extracted?\n  - Which rock yields HEAD?\n"
    )
    knowledge = load_knowledge(tmp_path / "triples.csv", relations=tmp_path / "relations.yaml", encoder=None)
    assert knowledge.ask("Which rock is velotrine extracted from?").answer == "granite"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("- a list", "expected a mapping"),
        ("a: [b", "not valid YAML"),
        ("a: {noun: b}", "a.noun"),
        ("a: [What cures gout]", "Write HEAD or TAIL"),
    ],
)
def test_read_relations_names_the_fault(tmp_path, content, message):
    (tmp_path / "relations.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        read_relations(tmp_path / "relations.yaml")


def test_query_command_prints_json_without_heavy_imports(tmp_path):
    (tmp_path / "triples.csv").write_text("a,b,c\nvelotrine,gout,treatment\n")
    script = (
        "import sys; from pipeline.cli.main import app; app(standalone_mode=False);"
        "assert not {'dvc', 'spacy', 'pykeen', 'torch'} & sys.modules.keys()"
    )
    options = [
        "--triples",
        tmp_path / "triples.csv",
        "--columns",
        "head=b,relation=c,tail=a",
        "--encoder",
        "",
        "--json",
    ]
    output = subprocess.check_output([sys.executable, "-c", script, "query", "What treats gout?", *options])
    assert json.loads(output)["answer"] == "velotrine"
