"""Read the records of Parquet and Arrow files, including those that Hugging Face Datasets writes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...errors import InputError

BATCH_SIZE = 256
ARROW_FILE_SIGNATURE = b"ARROW1"  # The streaming format, which `save_to_disk` writes, has none.


@contextmanager
def open_records(path: Path) -> Iterator[tuple[list[str], Iterator[list[Any]]]]:
    """Yield the column names and an iterator over the rows, in which each `ClassLabel` is its name."""
    import pyarrow
    import pyarrow.parquet

    is_parquet = path.suffix.lower() == ".parquet"
    try:
        with path.open("rb") as file:
            if is_parquet:
                reader = pyarrow.parquet.ParquetFile(file)
                schema, batches = reader.schema_arrow, reader.iter_batches(BATCH_SIZE)
            elif file.peek().startswith(ARROW_FILE_SIGNATURE):
                reader = pyarrow.ipc.open_file(file)
                schema, batches = reader.schema, map(reader.get_batch, range(reader.num_record_batches))
            else:
                batches = pyarrow.ipc.open_stream(file)
                schema = batches.schema
            metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
            features = metadata.get("info", {}).get("features") or {}
            records = (
                [_decode_labels(value, features.get(name)) for name, value in record.items()]
                for batch in batches
                for record in batch.to_pylist()
            )
            yield schema.names, records
    except (pyarrow.ArrowException, OSError, json.JSONDecodeError) as error:
        format_name = "Parquet" if is_parquet else "Arrow"
        raise InputError(
            f"{path}: not a readable {format_name} file ({error}). Copy or download it again."
        ) from None


def _decode_labels(value: Any, feature: Any) -> Any:
    """Replace a class index, or each one in a list, with its name. A negative index is a missing label."""
    if not isinstance(feature, dict):
        return value
    if isinstance(value, list):
        return [_decode_labels(element, feature.get("feature")) for element in value]
    if feature.get("_type") == "ClassLabel" and isinstance(value, int):
        return feature["names"][value] if 0 <= value < len(feature["names"]) else None
    return value
