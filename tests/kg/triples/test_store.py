import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.triples.names import normalize_name
from kg.triples.store import TripleStore
from kg.triples.triple import Triple

NAMES = ["ALL", "all", "HER2+", "HER2-", "é", "colitis (disease)", "?"]
KEY_STRATEGY = st.sampled_from([*map(normalize_name, NAMES), "absent"])
RELATION_STRATEGY = st.sampled_from(["treats", "causes", "site"])
TRIPLE_STRATEGY = st.builds(
    Triple, st.sampled_from(NAMES), RELATION_STRATEGY, st.sampled_from(NAMES), st.sampled_from("ab")
)


def create_selector_strategy(values):
    return st.none() | values | st.lists(values, max_size=5)


def is_selected(value, selector):
    return selector is None or value in ([selector] if isinstance(selector, str) else selector)


@given(st.lists(TRIPLE_STRATEGY, max_size=60), st.data())
def test_lookups_match_linear_scan(triples, data):
    store, triples = TripleStore.from_triples(triples), list(dict.fromkeys(triples))
    assert store.to_table().rows() == triples
    assert len(store) == sum(store.relations.values()) == len(triples)
    for _ in range(8):
        head, relation, tail = (
            data.draw(create_selector_strategy(values))
            for values in (KEY_STRATEGY, RELATION_STRATEGY, KEY_STRATEGY)
        )
        expected = [
            triple
            for triple in triples
            if is_selected(normalize_name(triple.head), head)
            and is_selected(triple.relation, relation)
            and is_selected(normalize_name(triple.tail), tail)
        ]
        assert store.find_triples(head, relation, tail) == expected
        assert store.find_triples(head, relation, tail, limit=2) == expected[:2]
        assert store.count_triples(head, relation, tail) == len(expected)


@pytest.fixture(scope="module")
def store():
    rows = [
        ("ALL", "treatment", "vincarol"),
        ("ALL", "treatment", "Asparex"),
        ("all", "synonym", "every"),
        ("vincarol", "causes", "allergy"),
        ("radiation", "causes", "ALL"),
        ("all (disease)", "site", "marrow"),
    ]
    return TripleStore.from_triples(Triple(*row, "notes") for row in rows)


def test_find_names_returns_each_spelling(store):
    assert store.find_names("all") == ["ALL", "all"]
    assert store.find_names("al") == store.find_names("zzz") == []
    assert store.has_key("marrow") and not store.has_key("marro")


def test_find_keys_matches_prefix(store):
    assert store.find_keys("all") == ["all", "all disease", "allergy"]
    assert store.find_keys("all", limit=1) == ["all"]
    assert store.find_keys("all ") == ["all disease"]


def test_count_relations_separates_directions(store):
    assert store.count_relations("all") == {
        ("treatment", True): 2,
        ("synonym", True): 1,
        ("causes", False): 1,
    }


def test_key_lookups_compose_to_two_hops(store):
    assert store.find_tail_keys(store.find_tail_keys("all", "treatment"), "causes") == ["allergy"]
    assert store.find_head_keys("treatment", ["asparex", "vincarol"]) == ["all"]
