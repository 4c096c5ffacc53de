"""Two simulated CUDA GPUs, for machines with none.

Every operation is computed on the CPU, but a tensor that was moved to `cuda` reports that device to all
Python code, including libraries. As on a GPU, mixing devices in one operation raises, and so does `numpy()`.
CUDA kernels, streams and memory limits are not simulated.
"""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from pipeline.modules.selective_scan import dispatch

CPU = torch.device("cpu")
CROSS_DEVICE_OPERATIONS = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to", "view_as"}
# CUDA autocast runs these operations in float32; CPU autocast does not.
FLOAT32_OPERATIONS = {"softmax", "log_softmax", "layer_norm", "sum", "exp", "log", "pow", "norm", "softplus"}
FLOAT32_OPERATIONS |= {"rsqrt", "cumsum", "normalize"}


def get_device(tensor):
    is_dense = tensor.layout == torch.strided and not isinstance(
        tensor, torch.nn.parameter.UninitializedTensorMixin
    )
    return getattr(tensor.untyped_storage(), "simulated_device", None) if is_dense else None


def get_tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


class SimulatedCuda(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.current_index = 0
        self.used_devices = set()
        self.pinned_count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__" and (device := get_device(args[0])):
            properties = {"device": device, "is_cuda": True, "is_cpu": False}
            if function.__self__.__name__ in properties:
                return properties[function.__self__.__name__]
        if name in ("to", "cuda", "cpu"):
            return self.move_tensor(name, *args, **kwargs)
        if name in CROSS_DEVICE_OPERATIONS or name == "device":
            return function(*args, **kwargs)
        if kwargs.get("device") is not None:
            device = self.resolve_device(kwargs["device"])
            result = function(*args, **kwargs | ({"device": CPU} if device else {}))
            return self.set_device(result.clone() if name == "as_tensor" else result, device)

        device = self.get_common_device(name, args, kwargs)
        if device and name in ("numpy", "__array__"):
            raise TypeError(f"can't convert {device} device type tensor to numpy")
        if name in FLOAT32_OPERATIONS and torch.is_autocast_enabled("cpu"):
            args = tree_map_only(Tensor, lambda x: x.float() if x.dtype == torch.bfloat16 else x, args)
        return self.set_device(function(*args, **kwargs), device)

    def get_common_device(self, name, args, kwargs):
        tensors = get_tensors((args[:2] if name == "__setitem__" else args, kwargs))
        if name in ("__getitem__", "__setitem__") and get_device(args[0]):
            tensors = [tensor for tensor in tensors if get_device(tensor)]  # indices may be on the CPU
        devices = {get_device(tensor) for tensor in tensors if tensor.dim() or get_device(tensor)}
        if len(devices) > 1:
            raise RuntimeError(f"{name}: expected all tensors to be on the same device, but found {devices}")
        return next(iter(devices), None)

    def move_tensor(self, name, tensor, *args, **kwargs):
        should_copy, dtype = kwargs.pop("copy", False), None
        if name != "to":
            device = self.resolve_device(args[0] if args else name)
        elif args and isinstance(args[0], Tensor):
            device, dtype = get_device(args[0]), args[0].dtype
        else:
            target_device, dtype, _, _ = torch._C._nn._parse_to(*args, **kwargs)
            device = get_device(tensor) if target_device is None else self.resolve_device(target_device)
        result = tensor.to(dtype or tensor.dtype, copy=should_copy or device != get_device(tensor))
        return self.set_device(result, device)

    def resolve_device(self, device):
        device = torch.device(device)
        if device.type != "cuda":
            return None
        return torch.device("cuda", self.current_index if device.index is None else device.index)

    def set_device(self, result, device):
        if device:
            self.used_devices.add(str(device))
            for tensor in get_tensors(result):
                tensor.untyped_storage().simulated_device = device
        return result


@contextmanager
def simulate_cuda():
    mode, autocast_init = SimulatedCuda(), torch.autocast.__init__
    is_autocast_enabled = torch.is_autocast_enabled

    def set_device(device):
        mode.current_index = device if isinstance(device, int) else device.index

    def pin_memory(tensor):
        mode.pinned_count += 1
        return tensor

    constants = {
        "cuda.is_available": True,
        "cuda.device_count": 2,
        "cuda.get_device_capability": (9, 0),
        "cuda.get_device_name": "Simulated GPU",
        "cuda.is_bf16_supported": True,
        "cuda.is_current_stream_capturing": False,
        "cuda.get_rng_state_all": [],
        "cuda.reset_peak_memory_stats": None,
        "cuda.max_memory_allocated": 10**9,
        "accelerator.is_available": True,
        "accelerator.current_accelerator": torch.device("cuda"),
        "accelerator.current_device_index": 0,
        "accelerator.set_device_index": None,
        "accelerator.empty_cache": None,
        "accelerator.current_stream": SimpleNamespace(is_capturing=lambda: False),
    }
    replacements = {name: lambda *_, value=value, **__: value for name, value in constants.items()} | {
        "cuda.set_device": set_device,
        "cuda.current_device": lambda: mode.current_index,
        "Tensor.pin_memory": pin_memory,
        "autocast.__init__": lambda self, device_type, *args, **kwargs: autocast_init(
            self, "cpu", *args, **kwargs
        ),
        "is_autocast_enabled": lambda device_type="cpu": is_autocast_enabled("cpu"),
        "get_autocast_dtype": lambda device_type: torch.bfloat16,
    }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(patch(f"torch.{name}", replacement))
        stack.callback(dispatch.get_scan_backend.cache_clear)
        dispatch.get_scan_backend.cache_clear()
        stack.enter_context(patch.object(dispatch, "has_mamba_ssm_kernel", lambda: False))
        yield stack.enter_context(mode)
