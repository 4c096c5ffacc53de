"""Configure the concepts and relations of the caption graph. The lists are table 3 of the MMCAP paper."""

from typing import Literal

from pydantic import BaseModel, Field

# fmt: off
PAPER_TYPES = [
    "T023", "T047", "T033", "T028", "T061", "T191", "T121", "T060", "T029", "T082",
    "T046", "T074", "T080", "T030", "T019", "T081", "T026", "T037", "T169", "T184",
]
PAPER_RELATIONS = [
    "isa", "inverse_isa",
    "has_finding_site", "finding_site_of",
    "has_associated_morphology", "associated_morphology_of",
    "has_method", "method_of",
    "has_manifestation", "manifestation_of",
    "has_part", "part_of",
    "disease_has_associated_anatomic_site", "is_associated_anatomic_site_of",
    "has_laterality", "laterality_of",
    "has_direct_procedure_site", "direct_procedure_site_of",
    "has_pathological_process", "pathological_process_of",
    "use", "used_for",
    "has_physical_part_of_anatomic_structure", "anatomic_structure_is_physical_part_of",
    "has_prev_symbol", "prev_symbol_of",
    "has_regional_part", "regional_part_of",
    "disease_has_primary_anatomic_site", "is_primary_anatomic_site_of_disease",
    "disease_may_have_finding", "may_be_finding_of_disease",
    "disease_has_finding", "is_finding_of_disease",
    "disease_excludes_primary_anatomic_site", "is_not_primary_anatomic_site_of_disease",
    "has_location", "location_of",
    "has_associated_finding", "associated_finding_of",
    "anatomic_structure_has_location", "is_location_of_anatomic_structure",
    "disease_may_have_associated_disease", "may_be_associated_disease_of_disease",
    "disease_excludes_finding", "is_not_finding_of_disease",
    "same_as", "possibly_equivalent_to", "related_to", "clinically_similar",
]
# fmt: on


class SelectionConfig(BaseModel, extra="forbid", frozen=True):
    """Selection criteria. A field that is None takes the default of the terminology's format."""

    min_count: int = Field(default=11, ge=1)
    """The minimum number of distinct captions that mention a concept."""
    semantic_types: list[str] | Literal["all"] | None = Field(default=None, min_length=1)
    """Codes (T047, or an OBO prefix such as DOID) or names. None: the paper's 20 for UMLS, all for OBO."""
    relations: list[str] | Literal["all"] | None = Field(default=None, min_length=1)
    """Relation names, whose inverses are included too. None: the paper's 50 for UMLS, all for OBO."""
    bridge_ancestors: bool | None = None
    """Connect concepts through unselected ancestors. None: false for UMLS, true for OBO."""
    shuffle_edges: bool = False
    """Randomly permute the node indices in the edge list, as a control with the same topology."""
