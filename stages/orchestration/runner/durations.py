"""Record how long each stage took on this machine, for `kgvqa plan`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

from pipeline.json_io import read_json, write_json
from pipeline.paths import STATE_DIRECTORY

from .digests import hash_value
from .record import StageRecord

DURATIONS_DIRECTORY = STATE_DIRECTORY / "durations"


@dataclass(frozen=True)
class Duration:
    arguments: list[str]
    seconds: float


def _hash_workload(record: StageRecord) -> str:
    """Hash a record without its code and raw data, since most changes of those keep the duration."""
    settings = {key: value for key, value in (record.settings or {}).items() if key != "digest"}
    return hash_value([settings, record.models])[:16]


def write_duration(name: str, arguments: Sequence[str], record: StageRecord, seconds: float) -> None:
    file_name = f"{'-'.join([name, *arguments])}.json"
    duration = Duration(list(arguments), round(seconds, 1))
    write_json(DURATIONS_DIRECTORY / name / _hash_workload(record) / file_name, asdict(duration))


def find_duration(name: str, arguments: Sequence[str], record: StageRecord) -> Duration | None:
    """Return the duration, under the settings of `record`, of the instance with the most equal arguments."""
    durations = []
    for file in sorted((DURATIONS_DIRECTORY / name / _hash_workload(record)).glob("*.json")):
        with suppress(ValueError):  # truncated by a full disk
            durations.append(Duration(**read_json(file)))
    return max(
        durations,
        key=lambda duration: [old == new for old, new in zip(duration.arguments, arguments, strict=False)],
        default=None,
    )
