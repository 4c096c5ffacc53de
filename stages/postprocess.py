"""Fit the reranker, the graph's gate, calibration and the detectors, and save each complete model."""

from itertools import groupby

import polars as pl

from pipeline.data.splits.folds import concat_folds
from pipeline.graph_answers.storage import load_answerer, read_graph
from pipeline.origin import read_origin
from pipeline.paths import ARTIFACTS, get_run_name
from pipeline.postprocessing.fitting import PostprocessingFitter

from .orchestration.records.settings import PostprocessingSettings
from .orchestration.runner.stage import Stage
from .shared.networks import iter_networks

VALIDATION_COLUMNS = ("id", "answer", "answers", "answer_type")


def run_stage(stage: Stage, model: str, dataset: str, seed: str) -> None:
    settings, run_name = stage.read_settings(PostprocessingSettings), get_run_name(model, dataset, seed)
    origin = read_origin(ARTIFACTS.get_networks(run_name)).model_copy(update={"private": settings.private})
    validation_rows = {}
    for fold, networks in groupby(iter_networks(stage, model, dataset, seed), lambda network: network.fold):
        fitter = PostprocessingFitter(settings.opinions, int(seed))
        for network in networks:
            answerer, directory = None, ARTIFACTS.get_graph_answers(run_name, fold) / network.phase
            cites_graph = directory.is_dir()
            if cites_graph or network.model.config.uses_facts:
                directory = directory if cites_graph else ARTIFACTS.get_retriever(dataset, fold)
                graph = read_graph(ARTIFACTS.get_triples(dataset).parent)
                answerer = load_answerer(directory, graph, network.model.backbones, network.model.device)
            predictor = fitter.fit_predictor(
                network.model,
                network.train_rows,
                network.caches,
                network.validation_rows,
                answerer,
                cites_graph,
            )
            if network.validation_rows is not None:
                validation_rows[fold] = network.validation_rows.select(
                    *VALIDATION_COLUMNS, prediction=pl.Series(fitter.validation_predictions)
                )
        predictor.save_pretrained(ARTIFACTS.get_fitted_model(run_name, fold))
        origin.write(ARTIFACTS.get_fitted_model(run_name, fold))
    concat_folds(validation_rows).write_parquet(ARTIFACTS.get_validation_predictions(run_name))
