"""Write the triples for one dataset's graph answering, from files or from the caption graph."""

import polars as pl

from kg.facts import extract_facts
from pipeline.data.triples import MAX_TRIPLES, Triple, read_triples
from pipeline.paths import ARTIFACTS

from .orchestration.records.settings import TriplesSettings
from .orchestration.runner.stage import Stage, print_statistics
from .shared.knowledge import list_knowledge_files


def run_stage(stage: Stage, dataset: str) -> None:
    settings = stage.read_settings(TriplesSettings)
    if settings.files:
        config = settings.files.source
        stage.guard_files(list_knowledge_files(config), settings.files.digest)
        schema = dict.fromkeys(Triple._fields, pl.String)
        triples = pl.DataFrame(read_triples(config.path), schema=schema, orient="row")
    else:
        assert settings.kg
        facts = extract_facts(settings.kg, ARTIFACTS.terminology, ARTIFACTS.graph)
        triples = facts.head(MAX_TRIPLES)
        if len(facts) > MAX_TRIPLES:
            print(f"Kept the {MAX_TRIPLES:,} of {len(facts):,} facts whose concepts are most frequent.")
    triples.rechunk().write_parquet(ARTIFACTS.get_triples(dataset))
    print_statistics({"triples": len(triples), "relations": triples["relation"].n_unique()})
