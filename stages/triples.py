"""Write one dataset's triples, from files or from the caption graph, with their aliases and relations."""

import shutil

from kg.facts import extract_facts
from kg.query.aliases import build_alias_table
from kg.query.relations import read_relations
from kg.triples.readers import MAX_TRIPLES, read_triples
from kg.triples.store import open_store
from pipeline.paths import ALIASES_FILE, ARTIFACTS, RELATIONS_FILE

from .orchestration.records.settings import TriplesSettings
from .orchestration.runner.stage import Stage, print_statistics
from .shared.knowledge import list_knowledge_files


def run_stage(stage: Stage, dataset: str) -> None:
    settings, file = stage.read_settings(TriplesSettings), ARTIFACTS.get_triples(dataset)
    if settings.files:
        config = settings.files.source
        stage.guard_files(list_knowledge_files(config), settings.files.digest)
        triples = read_triples(config.path, config.columns)
        if config.relations:
            read_relations(config.relations)  # validates the file
            shutil.copyfile(config.relations, file.with_name(RELATIONS_FILE))
    else:
        assert settings.kg
        facts = extract_facts(settings.kg, ARTIFACTS.terminology, ARTIFACTS.graph)
        triples = facts.head(MAX_TRIPLES)
        if len(facts) > MAX_TRIPLES:
            print(f"Kept the {MAX_TRIPLES:,} of {len(facts):,} facts whose concepts are most frequent.")
    triples.rechunk().write_parquet(file)
    statistics = {"triples": len(triples), "relations": triples["relation"].n_unique()}
    if len(triples) and (ARTIFACTS.terminology / "names.parquet").is_file():
        aliases = build_alias_table(open_store(file), ARTIFACTS.root)
        aliases.write_parquet(file.with_name(ALIASES_FILE))
        statistics["aliases"] = len(aliases)
    print_statistics(statistics)
