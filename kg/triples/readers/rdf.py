"""Read RDF statements, and replace their IRIs with labels."""

import logging
import re
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from ...errors import InputError
from .files import BATCH_SIZE, get_format_suffix, open_stream

RDF, RDFS = "http://www.w3.org/1999/02/22-rdf-syntax-ns#", "http://www.w3.org/2000/01/rdf-schema#"
OWL, SKOS = "http://www.w3.org/2002/07/owl#", "http://www.w3.org/2004/02/skos/core#"
# In order of precedence.
LABEL_PREDICATES = (
    *(f"{SKOS}prefLabel", f"{RDFS}label", "http://schema.org/name", "https://schema.org/name"),
    "http://xmlns.com/foaf/0.1/name",
)
STANDARD_RELATIONS = {
    f"{RDF}type": "is a",
    f"{RDFS}subClassOf": "is a",
    f"{SKOS}altLabel": "synonym",
    "http://www.geneontology.org/formats/oboInOwl#hasExactSynonym": "synonym",
    **dict.fromkeys(LABEL_PREDICATES, "synonym"),
}
# The base of relative IRIs. It is constant, so that the result does not depend on the file's location.
BASE_IRI = "file:///"
# A term is null if it is a blank node or a quoted triple. `language` is null unless `tail` is a literal.
SCHEMA = dict.fromkeys(("head", "relation", "tail", "source", "language"), pl.String)

logger = logging.getLogger(__name__)


def iter_statements(file: Path) -> Iterator[pl.DataFrame]:
    """Yield batches with the columns of `SCHEMA`. `source` is the named graph, or else the file's name."""
    from pyoxigraph import Literal, NamedNode, RdfFormat, parse

    suffix = get_format_suffix(file)
    rdf_format = RdfFormat.RDF_XML if suffix == ".owl" else RdfFormat.from_extension(suffix[1:])
    try:
        with open_stream(file) as stream:
            rows = (
                (
                    head.value if type(head) is NamedNode else None,
                    relation.value,
                    tail.value if type(tail) is NamedNode or type(tail) is Literal else None,
                    graph.value if type(graph) is NamedNode else file.name,
                    tail.language or "" if type(tail) is Literal else None,
                )
                for head, relation, tail, graph in parse(stream, rdf_format, base_iri=BASE_IRI, lenient=True)
            )
            for chunk in batched(rows, BATCH_SIZE, strict=False):
                yield pl.DataFrame(list(zip(*chunk, strict=True)), SCHEMA, orient="col")
    except SyntaxError as error:
        raise InputError(f"{file}: not valid {rdf_format}: {error.msg:.300}") from None


def label_statements(path: Path, statements: pl.DataFrame) -> pl.DataFrame:
    """Return the columns head, relation, tail and source, with a label or local name in place of each IRI.

    An entity's other labels become synonyms. Declarations such as `a owl:Class` are omitted, and so are
    literals in other languages if there is an English one.
    """
    complete_statements = statements.drop_nulls(["head", "tail"])
    if omitted_count := len(statements) - len(complete_statements):
        logger.warning(
            "%s: skipped %d statement(s) with a blank node or a quoted triple.", path, omitted_count
        )
    is_literal = pl.col("language").is_not_null()
    is_english = pl.col("language").str.contains(r"^(?:en(?:-|$)|$)").fill_null(False)
    is_declaration = (pl.col("relation") == f"{RDF}type") & pl.col("tail").str.contains_any(
        [RDF, RDFS, OWL, SKOS]
    )
    statements = complete_statements.remove(is_declaration | (pl.col("tail").str.strip_chars() == ""))
    if statements.select((is_literal & ~is_english).any()).item():
        statements = statements.remove(is_literal & ~is_english & is_english.any().over("head", "relation"))
    is_label = is_literal & pl.col("relation").is_in(LABEL_PREDICATES)
    labels = (
        statements.filter(is_label)
        .sort(~is_english, pl.col("relation").cast(pl.Enum(LABEL_PREDICATES)), maintain_order=True)
        .unique("head", keep="first")
    )
    label_by_iri = dict(zip(labels["head"], labels["tail"], strict=True))
    iris = pl.concat([statements["head"], statements.remove(is_literal)["tail"]]).unique()
    names = pl.Series([label_by_iri.get(iri) or _get_local_name(iri) for iri in iris], dtype=pl.String)
    relations = {
        iri: STANDARD_RELATIONS.get(iri) or label_by_iri.get(iri) or _split_camel_case(_get_local_name(iri))
        for iri in statements["relation"].unique()
    }
    triples = statements.select(
        pl.col("head").replace(iris, names),
        pl.col("relation").replace(relations),
        pl.when(is_literal).then("tail").otherwise(pl.col("tail").replace(iris, names)),
        "source",
        is_label=is_label,
    )
    return triples.remove(pl.col("is_label") & (pl.col("head") == pl.col("tail"))).drop("is_label")


def _get_local_name(iri: str) -> str:
    """Return the last segment of `iri`, or all of it if that is a number, which is not unique."""
    local_name = (
        unquote(re.split("[#/]" if "/" in iri else ":", iri.rstrip("#/"))[-1]).replace("_", " ").strip()
    )
    return iri if not local_name or local_name.isdecimal() else local_name


def _split_camel_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])[A-Z](?![A-Z])", lambda match: f" {match[0].lower()}", name)
