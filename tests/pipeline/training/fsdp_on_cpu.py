"""Enable FSDP on CPU ranks, which Accelerate does only on accelerators. As a script, run a stage with it."""

import os
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import torch
from accelerate import DistributedType, PartialState

from pipeline.modules.selective_scan.recomputed import recomputed_scan
from stages.orchestration.runner.main import main

# The environment variables that `accelerate launch` sets for FSDP with every memory-saving option.
FSDP_ENVIRONMENT = {
    "ACCELERATE_USE_FSDP": "true",
    "FSDP_VERSION": "2",
    "FSDP_AUTO_WRAP_POLICY": "TRANSFORMER_BASED_WRAP",
    "FSDP_CPU_RAM_EFFICIENT_LOADING": "true",
    "FSDP_ACTIVATION_CHECKPOINTING": "true",
    "FSDP_STATE_DICT_TYPE": "SHARDED_STATE_DICT",
}


@contextmanager
def enable_fsdp_on_cpu():
    os.environ.update(FSDP_ENVIRONMENT)
    PartialState(cpu=True).distributed_type = DistributedType.MULTI_GPU
    with (
        patch("torch._C._get_accelerator", lambda: torch.device("cpu")),
        # The CPU kernel calls numpy() on a parameter, after which FSDP cannot free its storage.
        patch("pipeline.modules.selective_scan.dispatch.get_scan_backend", lambda _: recomputed_scan),
    ):
        yield


if __name__ == "__main__":
    with enable_fsdp_on_cpu() if "RANK" in os.environ else nullcontext():
        main()
