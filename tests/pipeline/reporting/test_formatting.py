import pytest

from pipeline.reporting.formatting import format_audit, format_csv, format_latex_table
from tests.pipeline.evaluation.run_factory import AUDIT


def test_csv_escapes_formulas():
    assert format_csv([{"a": "=1+1", "b": "@x,y", "c": -2.5}]).splitlines()[1] == "'=1+1,\"'@x,y\",-2.5"
    assert format_csv([{"a": "what\r=1+1"}]) == 'a\n"what\n=1+1"\n'


def test_latex_escapes_special_characters():
    table = format_latex_table([{"Dataset": r"my_set \input{x} 5% &"}])
    assert r"my\_set \textbackslash{}input\{x\} 5\% \&" in table


def test_clean_audit_reports_no_leak():
    audit_counts = {
        "test_patients": 5,
        "test_patients_in_training": 0,
        "leaked_questions": 0,
        "repeated_questions": 0,
    }
    assert format_audit(AUDIT | audit_counts) == (
        "None of the 5 test patients is in training. None of the 10 test images is in training. "
        "No test image is in the caption sources. None of the 20 test questions is leaked."
    )


@pytest.mark.parametrize(
    ("patient_count", "shared_count", "expected"),
    [
        (20, 17, "17 of the 20 test patients are in training."),
        (None, None, "The dataset has no patient column"),
        (20, None, "The training data has no patient column"),
    ],
)
def test_audit_reports_patients(patient_count, shared_count, expected):
    audit = AUDIT | {"test_patients": patient_count, "test_patients_in_training": shared_count}
    assert format_audit(audit).startswith(expected)
