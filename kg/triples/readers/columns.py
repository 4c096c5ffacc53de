"""Assign the columns of a table to the fields of `Triple`."""

from typing import Self

from pydantic import BaseModel, ValidationError

from ...errors import InputError


class TripleColumns(BaseModel, extra="forbid", frozen=True):
    """The column that holds each field: its name, or its one-based position in a file with no header."""

    head: str | int | None = None
    relation: str | int | None = None
    tail: str | int | None = None
    source: str | int | None = None

    @classmethod
    def parse_option(cls, text: str) -> Self:
        """Parse the value of `--columns`, such as "head=x_name,relation=type,tail=y_name"."""
        try:
            return cls(**dict(item.split("=") for item in text.split(",")))
        except ValueError, ValidationError:
            raise InputError(f"--columns {text}: expected head=NAME,relation=NAME,tail=NAME.") from None
