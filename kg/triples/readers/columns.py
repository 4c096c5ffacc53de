"""Assign the columns of a table to the fields of `Triple`, from their names or from the user's setting."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from ...errors import InputError
from ..triple import Triple
from .vocabulary import ENTITY_TYPES, tokenize_label

# Column names are compared as `normalize_column_name` returns them. Each list is in order of precedence.
HEAD_NAMES = ("head", "subject", "entity")
TAIL_NAMES = ("tail", "object", "value", "target")
ENDPOINT_NAMES = (
    (":startid", ":endid"),  # Neo4j
    # Labels precede identifiers: PrimeKG, SemMedDB, KGX.
    *(("xname", "yname"), ("subjectname", "objectname"), ("subjectlabel", "objectlabel")),
    *(("headname", "tailname"), ("sourcename", "targetname")),
    *product(HEAD_NAMES, TAIL_NAMES),
    *(("start", "end"), ("startid", "endid"), ("startnode", "endnode")),
    *(("sourceid", "targetid"), ("subjectid", "objectid"), ("headid", "tailid"), ("xindex", "yindex")),
    *(("headentity", "tailentity"), ("sourcenode", "targetnode"), ("entity1", "entity2")),
    *(("node1", "node2"), ("from", "to"), ("src", "dst"), ("subj", "obj"), ("h", "t"), ("s", "o")),
)
RELATION_NAMES = (
    *(":type", "displayrelation", "predicatelabel", "relationname", "relation", "predicate", "relationship"),
    *("attribute", "property", "metaedge", "rel", "pred", "relationtype", "relationshiptype"),
    "edgetype",
)
# These name the relation only if the head and tail columns are recognized too.
GENERIC_RELATION_NAMES = ("type", "label", "kind", "edge", "interaction", "r", "p")
SOURCE_NAMES = ("source", "reference", "citation", "provenance", "pmid")
METADATA_NAMES = ("", "id", "index", "key", "edgeid", "unnamed:0", "weight", "score", "confidence")
NODE_ID_NAMES = (":id", "nodeindex", "id", "nodeid", "identifier")
NODE_LABEL_NAMES = ("name", "nodename", "preferredname", "label", "title")
RESERVED_NAMES = frozenset({"source", *RELATION_NAMES, *(name for pair in ENDPOINT_NAMES for name in pair)})
# Neo4j's header fields: "diseaseId:ID(Disease)", ":START_ID", "name:string".
NEO4J_FIELD_PATTERN = re.compile(
    r"(?i)(?:.*(?P<role>:(?:ID|START_ID|END_ID|TYPE))(?:\((?P<id_space>.*)\))?(?:\{.*\})?"
    r"|(?P<property>.+):(?:string|boolean|int|long|float|double))"
)
APOC_FIELDS = {"_id": ":ID", "_start": ":START_ID", "_end": ":END_ID", "_type": ":TYPE"}
COLUMNS_ADVICE = (
    "Name the columns head, relation and tail, or set knowledge.columns (on the command line, "
    "--columns head=NAME,relation=NAME,tail=NAME)."
)

Column = Annotated[str, Field(min_length=1)] | Annotated[int, Field(strict=True, ge=1)] | None


class TripleColumns(BaseModel, extra="forbid", frozen=True):
    """The column that holds each field: its name, or its one-based position in a file with no header.

    A field that is None is detected. With only `head`, the other columns of a wide table are relations.
    """

    head: Column = None
    relation: Column = None
    tail: Column = None
    source: Column = None

    @model_validator(mode="after")
    def _validate_columns(self) -> Self:
        values = list(self.model_dump(exclude_none=True).values())
        if len(set(values)) < len(values):
            raise ValueError("two fields name the same column")
        if self.has_positions and (
            None in (self.head, self.relation, self.tail) or any(isinstance(value, str) for value in values)
        ):
            raise ValueError("positions must be given for head, relation and tail, and not mixed with names")
        return self

    @property
    def has_positions(self) -> bool:
        return any(isinstance(column, int) for _, column in self)

    @classmethod
    def parse_option(cls, text: str) -> Self:
        """Parse the value of `--columns`, such as "head=x_name,relation=type,tail=y_name".

        Raises:
            InputError: If `text` has another syntax, or repeats a field or a column.
        """
        fields: dict[str, str | int] = {}
        for item in re.split(r",(?=\s*\w+\s*=)", text):
            field, _, column = map(str.strip, item.partition("="))
            if field not in Triple._fields or field in fields or not column:
                raise InputError(
                    f"--columns: invalid item {item!r}. Expected head=NAME,relation=NAME,tail=NAME and "
                    "optionally source=NAME, each field once."
                )
            fields[field] = int(column) if column.isdecimal() else column
        try:
            return cls(**fields)
        except ValidationError as error:
            cause = error.errors()[-1]["msg"].removeprefix("Value error, ")
            raise InputError(f"--columns {text}: {cause}.") from None


@dataclass(frozen=True)
class Layout:
    """The role of a table's columns, as indices into `names`.

    An edge table has `head`, `relation` and `tail`, a wide table has only `head`, and a node table has
    `node_id` and `node_label`. Neo4j's APOC export is both an edge table and a node table.
    """

    names: Sequence[str]
    head: int | None = None
    relation: int | None = None
    tail: int | None = None
    source: int | None = None
    node_id: int | None = None
    node_label: int | None = None

    @property
    def is_wide(self) -> bool:
        return self.head is not None and self.relation is None


def normalize_column_name(name: str) -> str:
    """Map `Edge Type`, `edgeType` and `edge_type:string` to the same key."""
    if match := NEO4J_FIELD_PATTERN.fullmatch(APOC_FIELDS.get(name, name).strip()):
        name = match["role"] or match["property"]
    return re.sub(r"[\s_-]+|^\s*[#?]", "", name.casefold())


def find_column(names: Sequence[str], candidates: Iterable[str]) -> int | None:
    """Return the index in `names` of the first of the normalized `candidates` that is present."""
    keys = [normalize_column_name(name) for name in names]
    return next((keys.index(candidate) for candidate in candidates if candidate in keys), None)


def format_cells(cells: Iterable[str | None]) -> str:
    """Format a row for an error message, truncating long cells and rows."""
    text = str([cell if len(cell or "") <= 40 else f"{cell!s:.40}…" for cell in cells])
    return text if len(text) <= 300 else f"{text[:300]}…"


def is_header(cells: Sequence[str], columns: TripleColumns) -> bool:
    """Return whether `cells` has the user's column names, or recognized names of an edge or node table."""
    keys = [normalize_column_name(cell) for cell in cells]
    expected_keys = {normalize_column_name(name) for _, name in columns if isinstance(name, str)}
    return bool(
        (expected_keys and expected_keys <= set(keys))
        or (set(keys) & set(RELATION_NAMES) and set(keys) & set(TAIL_NAMES))
        or any(set(pair) <= set(keys) for pair in (*ENDPOINT_NAMES, ("source", "target")))
        or match_node_columns(cells)
    )


def match_node_columns(names: Sequence[str]) -> Layout | None:
    node_id, node_label = find_column(names, NODE_ID_NAMES), find_column(names, NODE_LABEL_NAMES)
    if node_id is not None and node_label is None and normalize_column_name(names[node_id]) == ":id":
        node_label = node_id
    if node_id is None or node_label is None:
        return None
    return Layout(names, node_id=node_id, node_label=node_label)


def match_columns(location: str, names: Sequence[str], columns: TripleColumns) -> Layout:
    """Return the layout of a table whose header is `names`.

    Raises:
        InputError: If the header is unknown or ambiguous, or lacks one of `columns`.
    """
    keys = [normalize_column_name(name) for name in names]
    prefix = f"{location}: the header is {format_cells(names)}"
    node_layout = match_node_columns(names)
    roles = {field: _find_user_column(names, column) for field, column in columns if column is not None}
    has_edge_names = sum(key in RESERVED_NAMES - {"source"} for key in keys) >= 2 or (
        {"source", "target"} <= set(keys)
    )
    if node_layout and not has_edge_names and (not roles or None in roles.values()):
        return node_layout
    for field, index in roles.items():
        if index is None:
            raise InputError(
                f"{prefix}, but columns sets {field} to {getattr(columns, field)!r}. Correct it."
            )
    _detect_roles(keys, roles)
    head, relation, tail, source = map(roles.get, Triple._fields)
    if head is not None and relation is not None and tail is not None:
        for index in (head, relation, tail):
            if keys.count(keys[index]) > 1:
                raise InputError(f'{location}: two columns are named "{names[index]}". Rename one.')
        if node_layout and {":id", ":startid"} <= set(keys):
            return Layout(names, head, relation, tail, source, node_layout.node_id, node_layout.node_label)
        return Layout(names, head, relation, tail, source)
    if relation is None and columns.tail is None and (layout := _match_wide_columns(names, columns, roles)):
        return layout
    if relation is None and sum(map(bool, keys)) == 2:
        raise create_two_column_error(location, names)
    missing_field = "relation" if relation is None else "tail" if tail is None else "head"
    raise InputError(
        f'{prefix}: no column is named "{missing_field}", or several could be. {COLUMNS_ADVICE} For a table '
        "with a column for each relation, set only head."
    )


def create_two_column_error(location: str, cells: Sequence[str]) -> InputError:
    return InputError(
        f"{location}: there is no relation column: found only {format_cells(cells)}. Add one, or set only "
        "head in knowledge.columns (--columns head=NAME) to use the other column's name as the relation."
    )


def _find_user_column(names: Sequence[str], column: str | int) -> int | None:
    if isinstance(column, int):
        return column - 1 if column <= len(names) else None
    return names.index(column) if column in names else find_column(names, [normalize_column_name(column)])


def _detect_roles(keys: Sequence[str], roles: dict[str, int | None]) -> None:
    """Add to `roles` the index of each missing field that has exactly one plausible column."""

    def assign_role(field: str, candidates: Iterable[str]) -> None:
        if roles.get(field) is None:
            indices = (keys.index(name) for name in candidates if name in keys)
            roles[field] = next((index for index in indices if index not in roles.values()), None)

    for head_name, tail_name in ENDPOINT_NAMES:
        if head_name in keys and tail_name in keys:
            assign_role("head", [head_name])
            assign_role("tail", [tail_name])
    assign_role("head", HEAD_NAMES)
    if roles["head"] is None and "source" in keys and "target" in keys[keys.index("source") :]:
        assign_role("tail", ["target"])  # In an edge list, "value" is a weight.
    assign_role("tail", TAIL_NAMES)
    assign_role("relation", RELATION_NAMES)
    has_endpoints = None not in (roles["head"], roles["tail"]) or {"source", "target"} <= set(keys)
    unassigned_keys = {key for index, key in enumerate(keys) if index not in roles.values()}
    if has_endpoints and len(generic_names := unassigned_keys & set(GENERIC_RELATION_NAMES)) == 1:
        assign_role("relation", generic_names)
    if roles["head"] is None and roles["relation"] is not None and (tail := roles["tail"]) is not None:
        candidates = [
            key
            for index, key in enumerate(keys)
            if key and key not in SOURCE_NAMES and index not in roles.values()
        ]
        assign_role("head", _select_head(keys, candidates, tail))
    assign_role("source", SOURCE_NAMES)


def _select_head(keys: Sequence[str], candidates: list[str], tail: int) -> list[str]:
    """Choose between "source", which is the head in an edge list, and a column of any other name."""
    if keys[tail] == "target" and "source" in keys:
        candidates = [key for key in candidates if key not in METADATA_NAMES]
        if keys.index("source") < tail:
            return [] if any(keys.index(key) < tail for key in candidates) else ["source"]
    if not candidates:
        return ["source"]
    return candidates if len(candidates) == 1 else []


def _match_wide_columns(
    names: Sequence[str], columns: TripleColumns, roles: dict[str, int | None]
) -> Layout | None:
    """Return a wide layout if the user set only the head, or the first column is named for an entity type."""
    if columns.head is not None:
        return Layout(names, head=roles["head"], source=roles["source"])
    keys = [normalize_column_name(name) for name in names]
    indices = [index for index, key in enumerate(keys) if key not in METADATA_NAMES + SOURCE_NAMES]
    if len(indices) < 3 or any(keys[index] in RESERVED_NAMES - {"target"} for index in indices[1:]):
        return None
    words = set(tokenize_label(names[indices[0]]))
    return Layout(names, head=indices[0], source=roles["source"]) if words and words <= ENTITY_TYPES else None
