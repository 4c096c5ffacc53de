"""Benchmark linking the project's captions to its terminology.

The baseline is ScispaCy's pipeline with its default index settings. Its timing excludes mention detection
(it receives kgvqa's mentions) and building its index, which has only names that can occur in the captions.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import nmslib
import numpy as np
import polars as pl
import spacy
from scispacy.candidate_generation import CandidateGenerator
from scispacy.linking import EntityLinker
from scispacy.linking_utils import Entity, KnowledgeBase
from sklearn.feature_extraction.text import TfidfVectorizer

from kg.files import read_table
from kg.linking.abbreviations import AbbreviationResolver
from kg.linking.candidates import select_candidate_aliases
from kg.linking.config import LinkConfig
from kg.linking.link import link_captions
from kg.linking.mentions import Mention, match_aliases
from kg.linking.rules import normalize_text
from pipeline.paths import ARTIFACTS

from .harness import ResultRow, compare_timings, require
from .project import ensure_artifact

Position = tuple[int, int]  # (caption index, character offset)
Links = dict[Position, str]


def create_scispacy_linker(names: pl.DataFrame) -> EntityLinker:
    names_by_concept = names.group_by("concept").agg("name").rows()
    knowledge_base = KnowledgeBase(Entity(concept, texts[0], texts) for concept, texts in names_by_concept)
    aliases = sorted(knowledge_base.alias_to_cuis)
    # ScispaCy's min_df=10 assumes millions of names. On this small index, it would reduce recall.
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
    index = nmslib.init(method="hnsw", space="cosinesimil_sparse", data_type=nmslib.DataType.SPARSE_VECTOR)
    index.addDataPointBatch(vectorizer.fit_transform(aliases))
    index.createIndex({"M": 100, "efConstruction": 2000, "post": 0})
    index.setQueryTimeParams({"efSearch": 200})
    return EntityLinker(candidate_generator=CandidateGenerator(index, vectorizer, aliases, knowledge_base))


def run_baseline(linker: EntityLinker, captions: list[str], mentions: list[Mention]) -> Links:
    nlp = spacy.blank("en")
    nlp.add_pipe("abbreviation_detector")
    offsets = defaultdict(list)
    for mention in mentions:
        offsets[mention.caption_index].append((mention.start, mention.end))
    links: Links = {}
    with warnings.catch_warnings(action="ignore"):
        for index, doc in enumerate(nlp.pipe(captions)):
            spans = (doc.char_span(start, end, "ENTITY") for start, end in offsets[index])
            doc.ents = spacy.util.filter_spans(filter(None, spans))
            for entity in linker(doc).ents:
                if entity._.kb_ents:
                    links[index, entity.start_char] = entity._.kb_ents[0][0]
    return links


def run_candidate(terminology_directory: Path, directory: Path) -> Links:
    link_captions(LinkConfig(), terminology_directory, [directory / "captions.parquet"], directory)
    links = read_table(directory, "links").select("key", "start", "concept")
    return {(int(key), start): concept for key, start, concept in links.rows()}


def check_recall(expected: set[tuple[Position, str]], candidate_links: Links, baseline_links: Links) -> None:
    match_counts = [len(expected & links.items()) for links in (candidate_links, baseline_links)]
    print("Links to a concept that has the mention's name: kgvqa {:,}, ScispaCy {:,}".format(*match_counts))
    require(
        match_counts[0] >= match_counts[1] > 0, "The candidate has fewer correct links than the baseline."
    )


def benchmark_linking(profile: str | None) -> Iterator[ResultRow]:
    terminology_directory = ensure_artifact(ARTIFACTS.terminology, "read_terminology")
    caption_pattern = ARTIFACTS.get_caption_text("*")
    ensure_artifact(caption_pattern.parents[1], "read_captions")
    caption_table = pl.read_parquet(caption_pattern, columns=["key", "caption"])
    all_captions = caption_table.unique("key").sort("key")["caption"].to_list()
    aliases = select_candidate_aliases(terminology_directory, all_captions)
    names = (
        read_table(terminology_directory, "names")
        .with_columns(alias=pl.col("name").map_elements(normalize_text, pl.String))
        .filter(pl.col("alias").is_in(list(aliases)))
    )
    linker = create_scispacy_linker(names)
    concepts_by_alias = dict(names.group_by("alias").agg("concept").rows())
    for captions in (all_captions[::5], all_captions):
        mentions = list(match_aliases(captions, aliases, AbbreviationResolver(captions, spacy.blank("en"))))
        expected = {
            ((mention.caption_index, mention.start), concept)
            for mention in mentions
            for concept in concepts_by_alias.get(normalize_text(mention.query), [])
        }
        with TemporaryDirectory() as directory_name:
            directory = Path(directory_name)
            keys = [f"{index:09}" for index in range(len(captions))]
            pl.DataFrame({"key": keys, "caption": captions}).write_parquet(directory / "captions.parquet")
            yield from compare_timings(
                "link",
                f"{len(captions):,} captions",
                partial(run_candidate, terminology_directory, directory),
                {"ScispaCy's pipe": partial(run_baseline, linker, captions, mentions)},
                partial(check_recall, expected),
            )
