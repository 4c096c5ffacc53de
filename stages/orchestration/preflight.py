"""`kgvqa preflight`: list each requirement of the papers' experiment, and the fix for each missing one.

It writes only to caches: file digests under .kgvqa/, Hub checkpoints, and ScispaCy's linker.
"""

import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pipeline.data.datasets.captions import count_images
from pipeline.errors import InputError
from pipeline.evaluation.protocols import PAPER_SPLITS
from pipeline.paths import PARAMS_FILE

from .records.checkpoints import pin_checkpoints
from .records.plan import Plan, read_plan
from .records.schema import Params
from .records.sources import fingerprint_sources
from .records.validation import read_validated_yaml

DISK_GB = 700  # pixels of 200,000 images and 25 full-size runs, in the workspace and in DVC's cache
ROCO_HINT = (
    "the image links in ROCO's GitHub repository no longer work. Unpack the copy at "
    "https://www.kaggle.com/datasets/virajbagal/roco-dataset, or run `kgvqa download rocov2 --to ROOT`"
)


class Requirement(NamedTuple):
    name: str
    is_met: bool
    hint: str = ""
    is_optional: bool = False

    def __str__(self) -> str:
        status = "ok" if self.is_met else "optional" if self.is_optional else "MISSING"
        text = self.name if self.is_met else f"{self.name}: {self.hint}"
        return f"{status:9}{text}".replace("\n", "\n" + " " * 9)


def check_data(plan: Plan) -> Iterator[Requirement]:
    params = plan.params
    hint = "run `kgvqa configure --data ROOT --papers`"
    yield Requirement("The paper profile", params.profile == "paper", hint)
    splits = {(dataset.format, dataset.split) for dataset in params.datasets.values()}
    for name, split in PAPER_SPLITS.items():
        description = f"The dataset {name}, with the split {split}"
        yield Requirement(description, (name, split) in splits, get_download_hint(name))
    if plan.runs_pretraining:
        yield from check_pretraining_data(params)


def check_pretraining_data(params: Params) -> Iterator[Requirement]:
    has_umls = params.terminology is not None and params.terminology.format == "umls"
    yield Requirement("A UMLS release", has_umls, get_download_hint("umls"))
    formats_with_images = set()
    for name, source in params.captions.items():
        try:
            image_count, caption_count = count_images(source)
        except (InputError, OSError) as error:
            yield Requirement(f"captions.{name}", False, str(error))
            continue
        description = f"captions.{name}: {image_count:,} of {caption_count:,} captions have an image"
        yield Requirement(description, image_count > 0, "it serves only the graph", is_optional=True)
        if image_count:
            formats_with_images.add(source.format)
    yield Requirement("ROCO or ROCOv2 images", bool(formats_with_images & {"roco", "rocov2"}), ROCO_HINT)
    yield Requirement("MedICaT images", "medicat" in formats_with_images, get_download_hint("medicat"))


def get_download_hint(name: str) -> str:
    return f"see `kgvqa download {name} --to ROOT`, then configure again"


def check_machine() -> Iterator[Requirement]:
    import torch

    from pipeline.modules.selective_scan.dispatch import has_mamba_ssm_kernel

    yield Requirement("A CUDA GPU", torch.cuda.is_available(), "on a CPU, these schedules take months")
    hint = "`make install-gpu` builds it. Without it, KG-CMI uses the PyTorch scan"
    yield Requirement("mamba-ssm's kernel", has_mamba_ssm_kernel(), hint, is_optional=True)
    free_gb = shutil.disk_usage(Path()).free // 10**9
    hint = f"there are {free_gb}; free some, or run fewer seeds"
    yield Requirement(f"{DISK_GB} GB of free disk", free_gb >= DISK_GB, hint)


def check_loading(plan: Plan) -> Iterator[Requirement]:
    yield try_loading("Checkpoints", partial(pin_checkpoints, plan))
    link_settings = plan.profile.link
    if plan.builds_caption_graph and link_settings.ner_model:
        from kg.linking.ner import load_ner_model

        yield try_loading(
            f"The NER model {link_settings.ner_model}", partial(load_ner_model, link_settings.ner_model)
        )
    if plan.builds_caption_graph and link_settings.linker == "umls":
        from kg.linking.prebuilt import load_umls_candidate_generator

        yield try_loading("ScispaCy's UMLS linker", load_umls_candidate_generator)
    yield try_loading("Data files", partial(fingerprint_sources, plan))


def try_loading(name: str, load_resource: Callable[[], object]) -> Requirement:
    try:
        load_resource()
    except InputError as error:
        return Requirement(name, False, str(error))
    return Requirement(name, True)


def main() -> None:
    is_ready = True
    try:
        plan = read_plan(read_validated_yaml(Params, PARAMS_FILE))
        for requirements in (check_data(plan), check_machine(), check_loading(plan)):
            for requirement in requirements:
                print(requirement, flush=True)
                is_ready &= requirement.is_met or requirement.is_optional
    except InputError as error:
        sys.exit(str(Requirement("Valid settings", False, str(error))))
    except KeyboardInterrupt:
        sys.exit("Interrupted. The files that were hashed are not read again.")
    sys.exit(0 if is_ready else 1)


if __name__ == "__main__":
    main()
