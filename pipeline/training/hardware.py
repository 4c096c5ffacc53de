"""Configure Accelerate, DataLoader workers and attention kernels for the selected device."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import joblib
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, DistributedType
from accelerate.utils import TorchDynamoPlugin
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..devices import select_device, supports_bf16
from ..errors import InputError
from ..runtime import RuntimeConfig
from .compilation import create_dynamo_plugin
from .config import TrainingConfig
from .sharding import create_fsdp_plugin

logger = logging.getLogger(__name__)

MAX_DEFAULT_WORKERS = 8


def create_accelerator(
    config: TrainingConfig, runtime: RuntimeConfig, log_directory: Path | None = None
) -> Accelerator:
    """Create the accelerator. The trackers in `runtime.log_with` are used only with a `log_directory`."""
    device = select_device(runtime.device)
    uses_bf16 = config.precision == "bf16" or (config.precision == "auto" and supports_bf16(device))
    if device.type == "cuda":
        _configure_cuda(runtime)
    accelerator = Accelerator(
        cpu=device.type == "cpu",
        mixed_precision="bf16" if uses_bf16 else "no",
        fsdp_plugin=create_fsdp_plugin(),
        log_with=list(runtime.log_with) if runtime.log_with and log_directory else None,
        project_dir=log_directory,
        # A batch with no open question, or with no linked concept, leaves some parameters unused.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)],
    )
    process_count = accelerator.num_processes
    config.validate_process_count(process_count)
    is_compiled = device.type == "cuda" if runtime.compile is None else runtime.compile
    # This is set afterwards, because it depends on the process count and on FSDP, which is not compiled.
    accelerator.state.dynamo_plugin = (
        create_dynamo_plugin(device, process_count)
        if is_compiled and accelerator.distributed_type != DistributedType.FSDP
        else TorchDynamoPlugin(backend="no")
    )
    rank, precision = accelerator.process_index + 1, "bf16" if uses_bf16 else "fp32"
    device = device if process_count == 1 else accelerator.device
    logger.info("Process %d of %d trains on %s in %s", rank, process_count, device, precision)
    return accelerator


def _configure_cuda(runtime: RuntimeConfig) -> None:
    if runtime.processes > (gpu_count := torch.cuda.device_count()):
        raise InputError(
            f"runtime.processes is {runtime.processes}, but the number of visible CUDA GPUs is {gpu_count}. "
            "Each process needs its own GPU: lower processes, or set runtime.device: cpu."
        )
    # cuDNN attention builds an execution plan for each input shape, and batch shapes vary between steps.
    torch.backends.cuda.enable_cudnn_sdp(False)


def get_worker_count(runtime: RuntimeConfig, accelerator: Accelerator) -> int:
    """Return `runtime.workers`, or by default the spare CPU cores on CUDA and 0 on any other device."""
    if runtime.workers is not None or accelerator.device.type != "cuda":
        return runtime.workers or 0
    cores_per_process = joblib.cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(1, min(MAX_DEFAULT_WORKERS, cores_per_process - 1))


@contextmanager
def select_attention_kernel(accelerator: Accelerator) -> Iterator[None]:
    """Use math attention for bfloat16 on a CPU, where the fused backward pass is up to 10 times slower."""
    if accelerator.device.type != "cpu" or accelerator.mixed_precision != "bf16":
        yield
        return
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)  # this flag also applies to the CPU
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(False)
