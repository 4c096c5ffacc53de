"""A replacement for stages/__main__.py that runs a stub in place of each expensive stage.

The stage modules are unchanged, so code fingerprints are too. The `read_*` stages, `split`, `organ_graph`,
`find_overlap` and `fingerprint_inputs` also run, because their unchanged outputs prevent later reruns.
"""

import os
import subprocess
import sys
from types import SimpleNamespace

from pipeline.json_io import write_json
from stages.orchestration.runner.digests import hash_value
from stages.orchestration.runner.main import main

STUBBED_STAGES = {
    "demo_data", "link", "build_graph", "embed_graph", "embed_concepts", "audit", "encode_images",
    "encode_caption_images", "pretrain", "finetune", "fit_graph_answers", "postprocess", "predict",
    "evaluate", "card", "predict_transfer",
    "evaluate_transfer", "evaluate_external", "summarize_validation", "gallery", "report",
}  # fmt: skip


def run_stub(stage, *arguments):
    """Run the shell command in $DURING_STAGE, then write outputs that depend on every input."""
    if command := os.environ.get("DURING_STAGE"):
        subprocess.run(command, shell=True, check=True)
    for output in stage.declaration.outputs:
        file = output if output.suffix else output / "README.md"
        file.write_text(f'"{hash_value([stage.input_digests, file])}"')
    if stage.name == "encode_images":  # `fingerprint_inputs` reads the summary
        from stages.shared.cache_summary import SUMMARY_FILE  # slow to import
        from stages.shared.images import read_image_index

        digests = dict(read_image_index("questions", *arguments).select("image", "digest").rows())
        write_json(output / SUMMARY_FILE, {"precision": {}, "image_digests": digests})


if __name__ == "__main__":
    sys.modules |= {f"stages.{name}": SimpleNamespace(run_stage=run_stub) for name in STUBBED_STAGES}
    main()
