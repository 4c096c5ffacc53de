from hypothesis import example, given
from hypothesis import strategies as st

from kg.linking.normalization import align_characters, normalize_caption
from pipeline.data.tables.table_io import normalize_text

texts = st.text(st.sampled_from(" \n\0\x1c\x85\xa0e\u0301\u1100\u1161\u0344🫁"))


@given(texts)
@example("".join(f"a{chr(code)}" for code in range(0x3001)))
def test_normalize_caption_matches_caption_readers(text):
    assert normalize_caption(text) == normalize_text(text)


@given(texts)
def test_align_characters_maps_each_character_to_its_source(text):
    for character, (start, end) in zip(normalize_caption(text), align_characters(text), strict=True):
        assert character in (normalize_caption(text[start:end]) or " ")
