import pytest

from kg.linking.rules import is_name_in_mention, normalize_text

SINGULAR_PLURAL_PAIRS = """artery/arteries mass/masses sinus/sinuses stenosis/stenoses
metastasis/metastases rib/ribs
vertebra/vertebrae bronchus/bronchi cortex/cortices varix/varices septum/septa disease/diseases cause/causes
device/devices phalanx/phalanges headache/headaches dose/doses"""


@pytest.mark.parametrize("pair", SINGULAR_PLURAL_PAIRS.split())
def test_plural_normalizes_to_singular(pair):
    singular_form, plural_form = pair.split("/")
    assert normalize_text(singular_form) == normalize_text(plural_form)


def test_distinct_words_have_distinct_stems():
    words = ["ileum", "ileus", "ilium", "radius", "radium", "medium", "media", "plan", "plane"]
    assert len(set(map(normalize_text, words))) == len(words)


@pytest.mark.parametrize(
    ("name", "mention", "expected"),
    [
        ("pleural effusion", "large pleural effusions", True),
        ("head of femur", "femur head", True),
        ("hemorrhagic tumor", "haemorrhagic tumour", True),
        ("edema", "oedema", True),
        ("pneumothorax", "pneumo-thorax", True),
        ("pericardial effusion", "pericardal effusion", True),
        ("non-small cell carcinoma", "non small cell carcinomas", True),
        ("abnormal cardiac magnetic resonance imaging", "magnetic resonance imaging", False),
        ("left pulmonary artery", "main pulmonary artery", False),
        ("neurofibromatosis type 2", "neurofibromatosis type 1", False),
        ("Chiari II malformation", "Chiari III malformation", False),
        ("viral hepatitis A", "viral hepatitis", False),
        ("hyperparathyroidism", "hypoparathyroidism", False),
        ("atypical carcinoid", "typical carcinoid", False),
        ("rheumatoid arteritis", "rheumatoid arthritis", False),
        ("small cell carcinoma", "non-small cell carcinoma", False),
    ],
)
def test_name_matches_only_without_added_qualifier(name, mention, expected):
    assert is_name_in_mention(name, mention) == expected
