"""List the words that distinguish a header from a triple, where no column has a recognized name."""

import re

# Words that name a column of entities, and are rarely an entity themselves.
ENTITY_TYPES = frozenset(
    """
    abnormality anatomy compound concept condition diagnosis disease disorder drug entity finding gene generic
    illness item lesion medication medicine name organ organism pathogen pathology phenotype procedure protein
    substance symptom syndrome term test topic
    """.split()  # noqa: SIM905
)
# Words that occur in the names of relations.
RELATION_WORDS = frozenset(
    """
    a about after at by for from has have in is isa may not of on to with
    adverse affect alias appearance associate associated belong bind carrier category cause caused class
    complication component contain contraindicated contraindication cure definition department description
    diagnose diagnosis dosage dose drug effect enzyme etiology examination finding function imaging include
    indicated indication inhibit interact interaction located location management mechanism medication
    monitoring organ palliate part present prevent prevention prognosis risk route sign site symptom synonym
    target test therapy transporter treat treated treatment type usage use used
    """.split()  # noqa: SIM905
)


def tokenize_label(label: str) -> list[str]:
    """Split `hasSideEffects` or `has_side_effects` into lowercase words, in the singular if listed above."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower())
    stems = (word.removesuffix("s") for word in words)
    return [
        stem if stem in RELATION_WORDS or stem in ENTITY_TYPES else word
        for word, stem in zip(words, stems, strict=True)
    ]


def is_relation_name(label: str) -> bool:
    """Return whether `label` is a short phrase that contains one of `RELATION_WORDS`."""
    words = tokenize_label(label)
    return len(words) <= 5 and words != ["a"] and not RELATION_WORDS.isdisjoint(words)


def is_relation_phrase(label: str) -> bool:
    """Return whether `label` consists of `RELATION_WORDS`, unlike "shortness of breath"."""
    return is_relation_name(label) and RELATION_WORDS.issuperset(tokenize_label(label))
