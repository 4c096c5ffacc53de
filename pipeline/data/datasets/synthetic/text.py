"""Generate captions and questions from templates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from .cases import HELD_OUT_TAILS, LESIONS, MODALITIES, REGIONS, SIDES, Case

CAPTION_TEMPLATES = (
    "{modality} of the {region} showing {lesions} in the {side} {organ}.",
    "{modality} of the {region}: {lesions} in the {side} {organ}, treated with {treatment}.",
    "{lesions} in the {side} {organ} on {modality} of the {region}.",
    "{modality} shows {lesions} in the {side} {organ} of a patient with {symptom}.",
    "{modality} of the {region} before {treatment}. The {side} {organ} contains {lesions}.",
    "Patient with {symptom}. {modality} reveals {lesions} in the {side} {organ}.",
)
OPEN_QUESTIONS_PER_IMAGE = 4
CLOSED_QUESTIONS_PER_IMAGE = 2


@dataclass(frozen=True)
class QuestionTopic:
    content_type: str
    get_value: Callable[[Case], str]
    # An open question's template may contain the placeholders {organ} and {lesion}.
    templates: tuple[str, ...]
    # The values to substitute into a template. Empty for open questions.
    choices: Sequence[str] = ()


OPEN_TOPICS = (
    QuestionTopic(
        "Modality", lambda case: case.modality.name, ("What modality is this?", "How was this image taken?")
    ),
    QuestionTopic(
        "Position",
        lambda case: case.region.name,
        ("Which part of the body is this?", "What region is shown?"),
    ),
    QuestionTopic(
        "Position", lambda case: case.side, ("Which side is abnormal?", "On which side is the lesion?")
    ),
    QuestionTopic(
        "Organ", lambda case: case.region.organ, ("What is the main organ?", "Which organ is affected?")
    ),
    QuestionTopic(
        "Abnormality", lambda case: case.lesion.name, ("What is the abnormality?", "What lesion is seen?")
    ),
    QuestionTopic(
        "Quantity",
        lambda case: str(case.lesion_count),
        ("How many lesions are there?", "How many lesions are seen?"),
    ),
    QuestionTopic(
        "KG",
        lambda case: case.region.function,
        ("What is the function of this organ?", "What is the organ for?", "What is the {organ} for?"),
    ),
    QuestionTopic(
        "KG",
        lambda case: case.lesion.treatment,
        ("How is this lesion treated?", "What is the treatment?", "How is the {lesion} treated?"),
    ),
    QuestionTopic(
        "KG",
        lambda case: case.lesion.symptom,
        (
            "What symptom does this lesion cause?",
            "What is the symptom?",
            "What is the symptom of the {lesion}?",
        ),
    ),
)
CLOSED_TOPICS = (
    QuestionTopic(
        "Modality",
        lambda case: case.modality.name,
        ("Was this taken by {}?",),
        [modality.name for modality in MODALITIES],
    ),
    QuestionTopic(
        "Organ",
        lambda case: case.region.organ,
        ("Does the image show the {}?",),
        [region.organ for region in REGIONS],
    ),
    QuestionTopic(
        "Abnormality",
        lambda case: case.lesion.name,
        ("Is there any {}?",),
        [lesion.name for lesion in LESIONS],
    ),
    QuestionTopic("Position", lambda case: case.side, ("Is the {} side abnormal?",), SIDES),
)


def generate_caption(case: Case, rng: Random) -> str:
    modality, lesion = case.modality, case.lesion
    names = [modality.name, modality.long_name]
    if modality.abbreviation:
        names.append(f"{modality.long_name} ({modality.abbreviation})")
    count_word = ("one", "two", "three")[case.lesion_count - 1]
    adjective = rng.choice(("", f"{lesion.appearance} "))
    caption = rng.choice(CAPTION_TEMPLATES).format(
        modality=rng.choice(names),
        region=case.region.name,
        organ=case.region.organ,
        side=case.side,
        lesions=f"{count_word} {adjective}{lesion.name if case.lesion_count == 1 else lesion.plural}",
        treatment=lesion.treatment,
        symptom=lesion.symptom,
    )
    return ". ".join(sentence[0].upper() + sentence[1:] for sentence in caption.split(". "))


def generate_questions(case: Case, rng: Random, is_training: bool) -> list[dict[str, str]]:
    """Return question rows with SLAKE's field names. If `is_training`, no answer is in `HELD_OUT_TAILS`."""

    def create_row(topic: QuestionTopic, question: str, answer: str) -> dict[str, str]:
        return {
            "question": question,
            "answer": answer,
            "answer_type": "CLOSED" if topic.choices else "OPEN",
            "base_type": "kvqa" if topic.content_type == "KG" else "vqa",
            "content_type": topic.content_type,
        }

    open_topics = [
        topic for topic in OPEN_TOPICS if not (is_training and topic.get_value(case) in HELD_OUT_TAILS)
    ]
    names = {"organ": case.region.organ, "lesion": case.lesion.name}
    rows = [
        create_row(topic, rng.choice(topic.templates).format(**names), topic.get_value(case))
        for topic in rng.sample(open_topics, OPEN_QUESTIONS_PER_IMAGE)
    ]
    for topic in rng.sample(CLOSED_TOPICS, CLOSED_QUESTIONS_PER_IMAGE):
        # Sample the answer first, so that it is independent of the question text.
        answer, true_value = rng.choice(("Yes", "No")), topic.get_value(case)
        false_values = [choice for choice in topic.choices if choice != true_value]
        value = true_value if answer == "Yes" else rng.choice(false_values)
        rows.append(create_row(topic, rng.choice(topic.templates).format(value), answer))
    return rows
