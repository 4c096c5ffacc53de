import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.errors import InputError
from kg.terminology import umls
from kg.terminology.config import TerminologyConfig, list_terminology_files
from tests.kg.factories import (
    format_mrconso_row,
    format_mrdef_row,
    format_mrrel_row,
    read_file_contents,
    read_rows,
)

LUNG_ROWS = [format_mrconso_row("C1", "Lung")]
FIELD_STRATEGY = st.text(st.characters(exclude_characters="|\r\n", exclude_categories=["Cs"]), min_size=1)


def test_mrrel_triple_is_cui2_to_cui1(factory):
    # A literal row, independent of the factory: pneumonia (C2) has_finding_site lung (C1).
    row = "C1|A1|SCUI|RO|C2|A2|SCUI|has_finding_site|R1||SNOMEDCT_US|SNOMEDCT_US|0|Y|N||"
    assert read_rows(factory.create_umls_terminology(MRCONSO=LUNG_ROWS, MRREL=[row]), "facts") == [
        ("C2", "has_finding_site", "C1")
    ]


@given(st.lists(FIELD_STRATEGY | st.sampled_from(['"open quote', "NA", "null", "007", "a\\"]), min_size=1))
def test_names_are_read_verbatim(factory, names):
    terminology = factory.create_umls_terminology(MRCONSO=[format_mrconso_row("C1", name) for name in names])
    assert [name for _, name, _ in read_rows(terminology, "names")] == names


def test_suppressed_and_non_english_rows_are_dropped(factory):
    terminology = factory.create_umls_terminology(
        MRCONSO=[
            format_mrconso_row("C1", "Poumon", language="FRE"),
            format_mrconso_row("C1", "Lung, NOS", suppress_flag="O"),
            format_mrconso_row("C1", "Pulmo", is_preferred=False),
            *LUNG_ROWS,
        ],
        MRDEF=[format_mrdef_row("C1", "Plíce.", "MSHCZE"), format_mrdef_row("C1", "An organ.", "MSH")],
        MRREL=[
            format_mrrel_row("C1", "isa", "C2", suppress_flag="Y"),
            format_mrrel_row("C1", "isa", "C1"),
            format_mrrel_row("C1", "", "C3"),
        ],
    )
    assert read_rows(terminology, "names") == [("C1", "Pulmo", False), ("C1", "Lung", True)]
    assert read_rows(terminology, "definitions") == [("C1", "An organ.")]
    assert read_rows(terminology, "facts") == [("C1", "RO", "C3")]


def test_vocabularies_filter_names_and_triples(factory):
    release_directory = factory.write_release(
        MRCONSO=[
            format_mrconso_row("C1", "Lung", source="MSH"),
            format_mrconso_row("C2", "Liver", source="NCI"),
        ],
        MRREL=[
            format_mrrel_row("C1", "isa", "C3", source="MSH"),
            format_mrrel_row("C1", "isa", "C4", source="NCI"),
        ],
    )
    terminology = factory.convert_terminology(release_directory, vocabularies=["MSH"])
    assert read_rows(terminology, "names") == [("C1", "Lung", True)]
    assert read_rows(terminology, "facts") == [("C1", "isa", "C3")]
    with pytest.raises(InputError, match=r"no English names from MESH.*among MSH, NCI"):
        factory.convert_terminology(release_directory, vocabularies=["MESH", "NCI"])


def test_batched_read_is_complete_and_deterministic(factory, monkeypatch):
    monkeypatch.setattr(umls, "BATCH_BYTES", 300)
    release_directory = factory.write_release(
        MRCONSO=[format_mrconso_row(f"C{n}", f"name {n}") for n in range(100)]
    )
    assert read_rows(factory.convert_terminology(release_directory), "names") == [
        (f"C{n}", f"name {n}", True) for n in range(100)
    ]
    assert read_file_contents(factory.convert_terminology(release_directory)) == read_file_contents(
        factory.convert_terminology(release_directory)
    )


def test_bom_and_crlf_do_not_change_output(factory):
    release_directory = factory.write_release(MRCONSO=LUNG_ROWS)
    expected = read_file_contents(factory.convert_terminology(release_directory))
    for path in release_directory.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert read_file_contents(factory.convert_terminology(release_directory)) == expected


def test_empty_mrdef_is_accepted(factory):
    assert read_rows(factory.create_umls_terminology(MRCONSO=LUNG_ROWS, MRDEF=[]), "definitions") == []


def test_truncated_row_error_names_row(factory):
    with pytest.raises(InputError, match=r"MRCONSO.RRF.*Row #2"):
        factory.create_umls_terminology(MRCONSO=[*LUNG_ROWS, "C2|ENG|P|L1"])


def test_release_without_english_names_raises(factory):
    with pytest.raises(InputError, match="no concept with a current English name"):
        factory.create_umls_terminology(MRCONSO=[format_mrconso_row("C1", "Poumon", language="FRE")])


def test_list_files_finds_meta_directory_and_reports_missing_file(factory, tmp_path):
    meta_directory = factory.write_release(MRCONSO=LUNG_ROWS).rename(tmp_path / "META")
    config = TerminologyConfig(format="umls", path=tmp_path)
    assert set(list_terminology_files(config)) == set(meta_directory.iterdir())
    (meta_directory / "MRREL.RRF").unlink()
    with pytest.raises(InputError, match=r"META has no MRREL.RRF"):
        list_terminology_files(config)
