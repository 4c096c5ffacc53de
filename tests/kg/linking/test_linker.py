import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from kg.linking.linker import CosineIndex

TEXTS_STRATEGY = st.lists(st.text("abc", min_size=3, max_size=9), min_size=1, max_size=30)


@given(TEXTS_STRATEGY, TEXTS_STRATEGY, st.floats(0.5, 0.99))
def test_cosine_index_matches_brute_force(names, queries, threshold):
    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(2, 2)).fit(names + queries)
    names, queries = vectorizer.transform(names), vectorizer.transform(queries)
    query_results = CosineIndex(names, threshold).knnQueryBatch(queries, k=1)
    for similarities, (neighbors, distances) in zip(
        (queries @ names.T).toarray(), query_results, strict=True
    ):
        expected = [similarities.max()] if similarities.max() >= threshold else []
        assert list(similarities[neighbors]) == pytest.approx(expected)
        assert list(1 - distances) == pytest.approx(expected)
