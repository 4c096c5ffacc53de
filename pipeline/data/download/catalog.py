"""The download URLs and licenses of the public datasets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RemoteFile:
    """A file to save as `name`, or a zip archive to extract into the directory `name`."""

    name: str
    url: str
    is_archive: bool = False


@dataclass(frozen=True)
class CatalogEntry:
    """A dataset. If `files` is empty, it requires a manual download, which `note` describes."""

    title: str
    license: str
    files: tuple[RemoteFile, ...] = ()
    note: str = ""


OSF_URL = "https://files.osf.io/v1/resources/89kps/providers/osfstorage"
SLAKE_URL = "https://huggingface.co/datasets/BoKelvin/SLAKE/resolve/main"
ZENODO_URL = "https://zenodo.org/records/10821435/files"
OBO_URL = "https://purl.obolibrary.org/obo"
ROCOV2_SPLITS = ("train", "valid", "test")

CATALOG = {
    "vqa_rad": CatalogEntry(
        "VQA-RAD (Lau et al. 2018)",
        "CC0 1.0",
        (
            RemoteFile("VQA_RAD Dataset Public.json", "https://osf.io/download/6qdas/"),
            RemoteFile("VQA_RAD Image Folder", f"{OSF_URL}/5b21453986d8510011c277bc/?zip=", is_archive=True),
        ),
        "For `split: mevf`, add trainset.json and testset.json from the data archive of Nguyen et al. 2019, "
        "linked at https://github.com/aioz-ai/MICCAI19-MedVQA.",
    ),
    "slake": CatalogEntry(
        "SLAKE 1.0 (Liu et al. 2021)",
        "CC BY 4.0",
        (
            *(
                RemoteFile(f"{split}.json", f"{SLAKE_URL}/{split}.json")
                for split in ("train", "validation", "test")
            ),
            *(RemoteFile(name, f"{SLAKE_URL}/{name}.zip", is_archive=True) for name in ("KG", "imgs")),
        ),
    ),
    "rocov2": CatalogEntry(
        "ROCOv2 (Rückert et al. 2024)",
        "CC BY-NC 4.0, for non-commercial use only. license_information.csv credits each image",
        (
            RemoteFile("license_information.csv", f"{ZENODO_URL}/license_information.csv"),
            *(
                RemoteFile(f"{split}_captions.csv", f"{ZENODO_URL}/{split}_captions.csv")
                for split in ROCOV2_SPLITS
            ),
            *(
                RemoteFile(f"{split}_images", f"{ZENODO_URL}/{split}_images.zip", is_archive=True)
                for split in ROCOV2_SPLITS
            ),
        ),
        "The training images alone are 4.6 GB, and require twice that during extraction.",
    ),
    "ontologies": CatalogEntry(
        "Disease Ontology, Human Phenotype Ontology, Symptom Ontology and Uberon",
        "CC0 1.0 (Disease, Symptom), CC BY 3.0 (Uberon) and HPO's own, at https://hpo.jax.org/license",
        (
            *(RemoteFile(f"{name}.obo", f"{OBO_URL}/{name}.obo") for name in ("doid", "hp", "symp")),
            RemoteFile("uberon.obo", f"{OBO_URL}/uberon/basic.obo"),
        ),
    ),
    "umls": CatalogEntry(
        "UMLS Metathesaurus (US National Library of Medicine)",
        "the UMLS license, which is free but personal",
        note="Request a license at https://uts.nlm.nih.gov, download the Metathesaurus, and extract "
        "MRCONSO.RRF, MRREL.RRF, MRSTY.RRF and MRDEF.RRF. `ontologies` requires no account.",
    ),
    "medicat": CatalogEntry(
        "MedICaT (Subramanian et al. 2020)",
        "for non-commercial use only; each article has its own",
        note="Follow https://github.com/allenai/medicat to the archive (104 GB), and extract its JSON Lines "
        "file and its figures directory.",
    ),
    "ovqa": CatalogEntry(
        "OVQA (Huang et al. 2022)",
        "as agreed with its authors",
        note="Ask the authors of https://doi.org/10.1145/3477495.3531724 for access, and extract "
        "trainset.json, valset.json, testset.json and the image directory.",
    ),
}
