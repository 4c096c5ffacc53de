"""Define the demo's attributes, and sample the cases from which its images, text and graphs derive."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random


@dataclass(frozen=True)
class Modality:
    name: str
    long_name: str
    abbreviation: str | None = None


@dataclass(frozen=True)
class Region:
    name: str
    organ: str
    system: str
    function: str


@dataclass(frozen=True)
class Lesion:
    name: str
    plural: str
    appearance: str
    treatment: str
    symptom: str


MODALITIES = (
    Modality("CT", "computed tomography", "CT"),
    Modality("MRI", "magnetic resonance imaging", "MRI"),
    Modality("X-ray", "radiography"),
    Modality("ultrasound", "ultrasonography"),
)
REGIONS = (
    Region("head", "brain", "nervous system", "thinking"),
    Region("chest", "lung", "respiratory system", "breathing"),
    Region("abdomen", "kidney", "urinary system", "filtering blood"),
    Region("pelvis", "hip", "skeletal system", "bearing weight"),
)
LESIONS = (
    Lesion("tumor", "tumors", "solid", "surgery", "weight loss"),
    Lesion("cyst", "cysts", "dark", "drainage", "swelling"),
    Lesion("abscess", "abscesses", "ring-shaped", "antibiotics", "fever"),
    Lesion("calcification", "calcifications", "star-shaped", "observation", "stiffness"),
)
# Questions about triples with these tails are held out of training, so they require the graph.
HELD_OUT_TAILS = ("antibiotics", "stiffness", "filtering blood")
SIDES = ("left", "right")
LESION_COUNTS = (1, 2, 3)


@dataclass(frozen=True)
class Case:
    """The ground truth of one image. `side` is anatomical: the patient's left is the image's right."""

    modality: Modality
    region: Region
    lesion: Lesion
    side: str
    lesion_count: int


def sample_cases(case_count: int, rng: Random) -> list[Case]:
    """Sample cases whose attributes are balanced and mutually independent."""

    def sample_balanced[T](values: Sequence[T]) -> list[T]:
        return rng.sample([values[i % len(values)] for i in range(case_count)], case_count)

    return list(
        map(
            Case,
            sample_balanced(MODALITIES),
            sample_balanced(REGIONS),
            sample_balanced(LESIONS),
            sample_balanced(SIDES),
            sample_balanced(LESION_COUNTS),
            strict=True,
        )
    )
