"""Device synchronization, tensor comparison and throughput, for the benchmarks of torch code."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pipeline.devices import select_device

from .harness import measure_seconds, require

DEVICE = select_device()


def synchronize_device() -> None:
    """Wait for the queued kernels, so that a timing includes them."""
    if DEVICE.type != "cpu":
        torch.accelerator.synchronize()


def require_close(actual: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float = 1e-3) -> None:
    for index, (tensor, expected_tensor) in enumerate(zip(actual, expected, strict=True)):
        error = ((tensor - expected_tensor).norm() / expected_tensor.norm()).item()
        require(error < tolerance, f"Output {index} has a relative error of {error:.1e}, over {tolerance}.")


def measure_matmul_gigaflops(dtype: torch.dtype, matrix_size: int = 2048) -> float:
    matrix = torch.randn(matrix_size, matrix_size, dtype=dtype, device=DEVICE)

    def multiply_matrices() -> None:
        torch.matmul(matrix, matrix)
        synchronize_device()

    return 2 * matrix_size**3 / min(measure_seconds(multiply_matrices) for _ in range(5)) / 1e9
