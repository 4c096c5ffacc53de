"""Write the demo's concepts as UMLS files with synthetic ids, and as SLAKE's graph files."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .cases import LESIONS, MODALITIES, REGIONS, SIDES

SEMANTIC_TYPES = {
    "T023": ("A1.2.3.1", "Body Part, Organ, or Organ Component"),
    "T029": ("A2.1.5.2", "Body Location or Region"),
    "T033": ("A2.2", "Finding"),
    "T046": ("B2.2.1.2", "Pathologic Function"),
    "T060": ("B1.3.1.2", "Diagnostic Procedure"),
    "T061": ("B1.3.1.3", "Therapeutic or Preventive Procedure"),
    "T082": ("A2.1.5", "Spatial Concept"),
    "T184": ("A2.2.2", "Sign or Symptom"),
}
# RELA: (REL, inverse RELA, inverse REL)
RELATIONS = {
    "isa": ("CHD", "inverse_isa", "PAR"),
    "part_of": ("RN", "has_part", "RB"),
    "has_finding_site": ("RO", "finding_site_of", "RO"),
    "has_laterality": ("RO", "laterality_of", "RO"),
    "has_manifestation": ("RO", "manifestation_of", "RO"),
    "has_direct_procedure_site": ("RO", "direct_procedure_site_of", "RO"),
    "used_for": ("RO", "use", "RO"),
}
SOURCE_NAME = "DEMO"


@dataclass(frozen=True)
class Concept:
    name: str
    tui: str
    definition: str
    # (RELA, target concept name)
    edges: Iterable[tuple[str, str]] = ()
    synonyms: Iterable[str] = ()


def _generate_concepts() -> Iterator[Concept]:
    yield Concept("lesion", "T033", "An abnormal area of tissue.")
    yield Concept("body region", "T029", "A major division of the body.")
    for side in SIDES:
        yield Concept(side, "T082", f"On the patient's {side}.")
    for modality in MODALITIES:
        sites = [("has_direct_procedure_site", region.name) for region in REGIONS]
        yield Concept(modality.long_name, "T060", f"Imaging by {modality.name}.", sites, [modality.name])
    for region in REGIONS:
        yield Concept(region.name, "T029", f"The region around the {region.organ}.", [("isa", "body region")])
        yield Concept(region.organ, "T023", f"The organ for {region.function}.", [("part_of", region.name)])
        for side in SIDES:
            edges = [("part_of", region.organ), ("part_of", region.name), ("has_laterality", side)]
            yield Concept(f"{side} {region.organ}", "T023", f"The {region.organ} on the {side}.", edges)
    for lesion in LESIONS:
        edges = [("isa", "lesion"), ("has_manifestation", lesion.symptom)]
        edges += [("has_finding_site", f"{side} {region.organ}") for region in REGIONS for side in SIDES]
        yield Concept(
            lesion.name, "T046", f"A {lesion.appearance} lesion, treated with {lesion.treatment}.", edges
        )
        yield Concept(lesion.symptom, "T184", f"A symptom of {lesion.plural}.")
        yield Concept(lesion.treatment, "T061", f"Care for {lesion.plural}.", [("used_for", lesion.name)])


def write_umls(output_directory: Path) -> None:
    concepts = list(_generate_concepts())
    cuis = {concept.name: f"C99{concept_number:05}" for concept_number, concept in enumerate(concepts, 1)}
    lines_by_file: dict[str, list[str]] = {"MRCONSO": [], "MRREL": [], "MRSTY": [], "MRDEF": []}

    def add_relation(subject: str, rel: str, rela: str, target: str) -> None:
        # An MRREL row states CUI2 <RELA> CUI1.
        rui = f"R99{len(lines_by_file['MRREL']):06}"
        lines_by_file["MRREL"].append(
            f"{target}||CUI|{rel}|{subject}||CUI|{rela}|{rui}||{SOURCE_NAME}|{SOURCE_NAME}|||N||"
        )

    for concept in concepts:
        cui = cuis[concept.name]
        for rank, name in enumerate([concept.name, *concept.synonyms]):
            atom_id = f"{cui[1:]}{rank}"
            status, tty = ("S", "SY") if rank else ("P", "PT")
            lines_by_file["MRCONSO"].append(
                f"{cui}|ENG|{status}|L{atom_id}|PF|S{atom_id}|Y|A{atom_id}||||{SOURCE_NAME}|{tty}|{cui[1:]}|{name}|0|N||"
            )
        tree_number, type_name = SEMANTIC_TYPES[concept.tui]
        lines_by_file["MRSTY"].append(f"{cui}|{concept.tui}|{tree_number}|{type_name}|AT{cui[1:]}0||")
        lines_by_file["MRDEF"].append(
            f"{cui}|A{cui[1:]}0|AT{cui[1:]}1||{SOURCE_NAME}|{concept.definition}|N||"
        )
        for rela, target_name in concept.edges:
            rel, inverse_rela, inverse_rel = RELATIONS[rela]
            add_relation(cui, rel, rela, cuis[target_name])
            add_relation(cuis[target_name], inverse_rel, inverse_rela, cui)

    for name, lines in lines_by_file.items():
        write_lines(output_directory / f"{name}.RRF", sorted(lines))


def write_slake_graph(output_directory: Path) -> None:
    disease_triples = [
        f"{region.organ.title()} {lesion.name.title()}#location#{region.organ.title()}"
        for region in REGIONS
        for lesion in LESIONS
    ]
    # These heads are the names in detection.json.
    disease_triples += [
        f"{lesion.name.title()}#{attribute}#{value}"
        for lesion in LESIONS
        for attribute, value in (("symptom", lesion.symptom), ("treatment", lesion.treatment))
    ]
    function_triples = [f"{region.organ.title()}#function#{region.function}" for region in REGIONS]
    system_triples = [f"{region.organ.title()}#belong to#{region.system.title()}" for region in REGIONS]
    write_lines(output_directory / "en_disease.csv", ["disease#attribute#value", *disease_triples])
    write_lines(output_directory / "en_organ.csv", ["organ#attribute#value", *function_triples])
    write_lines(output_directory / "en_organ_rel.csv", ["organ#attribute#value", *system_triples])


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")
