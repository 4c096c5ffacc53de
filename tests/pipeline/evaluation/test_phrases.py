import pytest

from pipeline.evaluation.phrases import infer_yes_no, normalize_plurals


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("Is the lung healthy?", "Healthy.", "yes"),
        ("Does the lung look abnormal in this image?", "It is not abnormal.", "no"),
        ("Is this an MRI scan?", "MRI", "yes"),
        ("Is there a pneumothorax on the left?", "No pneumothorax.", "no"),
        ("Can a mass be observed?", "There is a mass.", "yes"),
        ("Can a mass be observed in the liver?", "A mass", None),
        ("Is there a mass in the liver?", "Liver", None),
        ("Is the mass in the liver?", "Liver", None),
        ("Is there a feeding tube?", "Feeding", None),
        ("Is there a feeding tube?", "Tube", None),
        ("Can you see a feeding tube?", "Tube", None),
        ("Can you see a feeding tube?", "A feeding tube", "yes"),
        ("Is the lesion a lung cancer?", "Cancer", None),
        ("Does the scan show lung cancer?", "Lung", None),
        ("Does the scan show lung cancer?", "Lung cancer", "yes"),
        ("Does the picture contain kidney?", "Kidneys", "yes"),
        ("Is this an MRI scan?", "An MRI scan", "yes"),
        ("Is this an axial plane?", "Axial", "yes"),
        ("Are there abnormalities in this image?", "Abnormal.", "yes"),
        ("Is this an axial plane?", "Plane", None),
        ("Is there a pneumothorax?", "Pneumonia", None),
        ("Is the lung healthy?", "No pneumothorax.", None),
        ("Is the lung healthy?", "Lung", None),
        ("Is the lung abnormal?", "Normal", None),
        ("Is the lung free of pneumothorax?", "Pneumothorax", None),
        ("Is the lung normal after the pneumothorax?", "No pneumothorax", None),
        ("Is the tumor non-enhancing?", "Enhancing", None),
        ("Is this CT or MRI?", "MRI", None),
        ("Is the heart larger than the liver?", "Liver", None),
        ("Which organ has a mass?", "A mass", None),
        ("Is there a mass?", "Is there a mass?", None),
        ("Is there a mass?", "", None),
    ],
)
def test_infer_yes_no(question, answer, expected):
    assert infer_yes_no(answer, question) == expected


def test_normalize_plurals_keeps_singular_endings():
    assert (
        normalize_plurals("Arteries, ribs, mass, pelvis, uterus, yes") == "artery rib mass pelvis uterus yes"
    )
