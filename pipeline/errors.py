"""Re-export `InputError`, which `kg` defines."""

from typing import TYPE_CHECKING

# In a project, `kg` and `pipeline` are sibling packages. Once installed, they are `kgvqa.kg` and `kgvqa`.
if TYPE_CHECKING or __package__ == "pipeline":
    from kg.errors import InputError
else:
    from .kg.errors import InputError

__all__ = ["InputError"]
