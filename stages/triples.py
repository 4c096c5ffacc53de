"""Write the typed triples that graph answering uses, from files or from the caption graph."""

import polars as pl

from kg.facts import extract_facts
from kg.selection.config import SelectionConfig
from pipeline.data.triples import MAX_TRIPLES, Triple, read_triples
from pipeline.paths import ARTIFACTS

from .orchestration.runner.stage import Stage, print_statistics
from .shared.knowledge import KnowledgeConfig, list_knowledge_files


def run_stage(stage: Stage) -> None:
    if "source" in stage.settings:
        config = stage.load_source_config(KnowledgeConfig, list_knowledge_files)
        schema = dict.fromkeys(Triple._fields, pl.String)
        triples = pl.DataFrame(read_triples(config.path), schema=schema, orient="row")
    else:
        facts = extract_facts(SelectionConfig(**stage.settings["kg"]), ARTIFACTS.terminology, ARTIFACTS.graph)
        triples = facts.head(MAX_TRIPLES)
        if len(facts) > MAX_TRIPLES:
            print(f"Kept the {MAX_TRIPLES:,} of {len(facts):,} facts whose concepts are most frequent.")
    triples.rechunk().write_parquet(ARTIFACTS.triples)
    print_statistics({"triples": len(triples), "relations": triples["relation"].n_unique()})
