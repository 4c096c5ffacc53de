import re

import pytest
import spacy
from negspacy.termsets import termset

from kg.linking.negation import NegationDetector


@pytest.fixture(scope="module")
def detector():
    return NegationDetector(spacy.blank("en"))


@pytest.mark.parametrize(
    "annotated_text",
    [
        "No [-pneumothorax] or [-effusion].",
        "NO EVIDENCE OF [-PNEUMOTHORAX]",
        "No [-mass] in the [+liver]",
        "No [-effusion]. [+Pneumothorax] is present.",
        "No [-effusion], but a [+nodule]",
        "[+Ileus] without [-obstruction]",
        "Scan of the [+chest] showing resolution of the [-hematoma]",
        "Partial resolution of the [+hematoma]",
        "The [-appendix] is not visualized",
        "[+Bronchiectasis] (not shown)",
        "CT without contrast of a [+hematoma]",
        "[+Perforation] and free air",
        "Scan to rule out [+embolism]",
        "[+Metastasis] cannot be excluded",
        "We cannot exclude [+metastasis]",
        "[+Absent spleen]",
        "No [-lung]/pleura lesion",
        "A nodular [+lung]",
        # A predicate after the mention
        "[-Pneumothorax] is ruled out",
        "[-Embolism] has been effectively ruled out and [+pneumonia] confirmed",
        "[-Fracture] can be excluded",
        "[+Fracture] has not been ruled out",
        "[+Fracture] can't be completely excluded",
        "[+Fracture] must be ruled out",
        "The [-appendix] wasn't seen",
        "The [-appendix] couldn’t be clearly identified",
        "[+Effusion] is present and [-pneumothorax] is not seen",
        "The [-spleen] is absent and [+ascites] is present",
        "[-Mass], [-effusion], and [-pneumothorax] are absent",
        # Lists and conjuncts
        "No [-mass], [-effusion], and [-pneumothorax]",
        "No [-mass], large [-effusion], or [-pneumothorax]",
        "No [-mass], and [+effusion] persists",
        "There is no [-mass], [-nodule], and [+effusion] is present",
        "No [-effusion] and mild [+cardiomegaly]",
        "Absent [-kidney] and large [+cyst]",
        "Absent left [-kidney] and right [+hydronephrosis]",
        "Absent [-uterus] and [-ovaries]",
        "Resolution of the [-effusion] and new [+nodule]",
        # Prepositional phrases and verbs
        "No [-ossification] of the [+forearm]",
        "No definite evidence of [-fracture]",
        "The [-mass] in the [+liver] is no longer seen",
        "After [+surgery], the [-cyst] has disappeared",
        "The [+tumor] does not invade the [+aorta]",
        "CT didn't show [-bleeding]",
        "A [+cyst], not a [-tumor]",
    ],
)
def test_flag_spans_matches_annotation(detector, annotated_text):
    text, spans, expected_flags = "", [], []
    for prefix, sign, mention in re.findall(r"([^[]*)(?:\[([+-])(.*?)\])?", annotated_text):
        text += prefix + mention
        if sign:
            spans.append((len(text) - len(mention), len(text)))
            expected_flags.append(sign == "-")
    assert detector.flag_spans(text, spans) == expected_flags != []


def test_detector_does_not_modify_negspacy_phrases(detector):
    phrases = termset("en_clinical").get_patterns()
    assert "free" in phrases["following_negations"] and "in" not in phrases["termination"]
