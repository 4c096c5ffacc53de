"""Read triples from tables, property graphs and RDF. Importing this package does not import polars."""

from pathlib import Path
from typing import TYPE_CHECKING

from .columns import TripleColumns
from .files import MAX_TRIPLES, list_triple_files

if TYPE_CHECKING:
    import polars as pl

__all__ = ["MAX_TRIPLES", "TripleColumns", "list_triple_files", "read_triples"]


def read_triples(path: Path | str, columns: TripleColumns | None = None) -> pl.DataFrame:
    """Read the distinct triples of a file or directory, in file order.

    The result has the string columns head, relation, tail and source, which defaults to the file's name.
    Negated rows are omitted. Spellings of one relation are replaced with the most frequent one.

    Raises:
        InputError: If a file is malformed, ambiguous or has no triple, or the input exceeds a size limit.
    """
    from .assembly import assemble_triples

    return assemble_triples(Path(path).expanduser(), columns or TripleColumns())
