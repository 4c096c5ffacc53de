"""Save and load a model directory: `config.json`, `model.safetensors` and `backbones/`."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from ..errors import InputError
from ..json_io import write_json
from ..modules.backbones import BackboneLoader
from .manifest import (
    CONFIG_FILE,
    FORMAT_VERSION,
    get_saved_tensor_name,
    parse_saved_config,
    read_format_version,
    read_manifest,
    redact_local_paths,
)

WEIGHTS_FILE = "model.safetensors"


class SerializableModel(nn.Module):
    """A model that is fully determined by its immutable `config`, its backbones and its weights."""

    kind: ClassVar[str]  # the `kind` in config.json; for a VQA model, its package name
    config_class: ClassVar[type[BaseModel]]
    uses_in_batch_negatives = False  # if true, `forward` accepts `embeddings_only`; see `Trainer`
    supports_compilation = True  # if true, `forward` is one graph, and a batch can be padded

    def __init__(self, config: Any, backbones: BackboneLoader) -> None:
        super().__init__()
        self.config, self.backbones = config, backbones

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @classmethod
    def read_config(cls, directory: Path) -> Any:
        settings = read_manifest(directory, cls.kind)[1]
        settings.pop("postprocessing", None)
        return parse_saved_config(cls.config_class, settings, directory)

    @classmethod
    def from_pretrained(cls, directory: Path) -> Self:
        """Load a saved model in evaluation mode, without network access."""
        model = cls(cls.read_config(directory), BackboneLoader(directory, offline=True))
        load_weights(model, directory)
        return model.eval()

    def save_pretrained(
        self,
        directory: Path,
        extra_tensors: Mapping[str, Tensor] | None = None,
        postprocessing: BaseModel | None = None,
    ) -> None:
        """Write the model to `directory`, with the tensors and the config of any postprocessing."""
        directory.mkdir(parents=True, exist_ok=True)
        self.backbones.save_pretrained(directory)
        tensors = _get_distinct_tensors(self) | dict(extra_tensors or {})
        save_file(
            {name: t.detach().cpu().contiguous() for name, t in tensors.items()}, directory / WEIGHTS_FILE
        )
        settings = {
            "format_version": FORMAT_VERSION,
            "kind": self.kind,
            **self.config.model_dump(mode="json"),
        }
        if postprocessing:
            settings["postprocessing"] = postprocessing.model_dump(mode="json")
        write_json(directory / CONFIG_FILE, redact_local_paths(settings))


@torch.no_grad()
def load_weights(
    module: nn.Module, directory: Path, prefix: str = "", resized_names: Collection[str] = ()
) -> None:
    """Load each tensor of `module` from the key `prefix + name` of the weights in `directory`.

    The tensors in `resized_names` may differ in shape. Only the leading entries of each dimension are copied.
    """
    version = read_format_version(directory)
    try:
        with safe_open(directory / WEIGHTS_FILE, "pt") as file:
            for name, tensor in _get_distinct_tensors(module).items():
                saved_tensor = file.get_tensor(get_saved_tensor_name(prefix + name, version))
                if name in resized_names:
                    overlap = tuple(map(slice, map(min, tensor.shape, saved_tensor.shape, strict=True)))
                    tensor, saved_tensor = tensor[overlap], saved_tensor[overlap]
                if saved_tensor.shape != tensor.shape:
                    raise SafetensorError(f"{prefix + name} has another shape than {CONFIG_FILE} describes")
                tensor.copy_(saved_tensor)
    except (SafetensorError, OSError) as error:
        raise InputError(
            f"{directory / WEIGHTS_FILE}: {error}. Copy the whole model directory again, or use the kgvqa "
            "that saved it."
        ) from error


def _get_distinct_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Return the state dict, with each tied weight under its first name only."""
    tensors_by_id: dict[int, tuple[str, Tensor]] = {}
    for name, tensor in module.state_dict(keep_vars=True).items():
        tensors_by_id.setdefault(id(tensor), (name, tensor))
    return dict(tensors_by_id.values())
