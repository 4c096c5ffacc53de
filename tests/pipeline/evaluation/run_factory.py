"""Write the artifacts of a small dataset and its scored runs, without training a model."""

import shutil
from itertools import accumulate, pairwise

import polars as pl

from pipeline.data.splits.folds import concat_folds
from pipeline.evaluation.evaluate import EvaluationSet, score_external_system, score_predictions
from pipeline.json_io import write_json
from pipeline.paths import ArtifactPaths
from pipeline.reporting.runs import Run

DATASET = "my-set"
TEST_QUESTION_COUNT = 20
PATIENT_COLUMN = pl.format("MRN{}", pl.int_range(pl.len()) // 4 * 7)  # 4 consecutive questions per patient
FACT = {"head": "Cyst", "relation": "site", "tail": "liver", "source": "Atlas p. 2"}
FACTS_TYPE = pl.List(pl.Struct(dict.fromkeys(FACT, pl.String)))
AUDIT = {
    "test_images": 10, "test_images_in_training": 0, "test_images_in_pretraining_sources": 0,
    "test_questions": TEST_QUESTION_COUNT, "leaked_questions": 4, "templated_questions": 0,
    "repeated_questions": 4, "reworded_questions": 0, "unseen_answers": 0, "test_patients": None,
    "test_patients_in_training": None,
}  # fmt: skip


def create_sources(model="linear", **model_fields):
    """Return a provenance record with one model, which by default uses neither pretraining nor a graph."""
    training = {
        "organ_graph_is_derived": False,
        "organ_graph_source": None,
        "triples": None,
        "private": False,
    }
    training |= {key: model_fields.pop(key) for key in training.keys() & model_fields.keys()}
    flags = {
        "is_continued": False,
        "uses_stage_one": False,
        "has_base_model": False,
        "datasets": {DATASET: training},
    }
    dataset = {"format": "slake", "split": "official", "train_fraction": 1, "trained_on": None}
    return {
        "profile": "cpu",
        "terminology": None,
        "captions": {},
        "datasets": {DATASET: dataset | {"private": False, "synthetic": False}},
        "models": {model: {"display_name": "Linear probe"} | flags | model_fields},
    }


class RunFactory:
    """A dataset whose `question_count` test questions alternate between open and closed. The first 4 leak.

    The first 2 are also in the training set. `columns` are expressions that replace columns of the split.
    With `fold_sizes`, consecutive test questions form folds, each trained on all other rows. `sites` are the
    test questions' values in the breakdown column `site`, which is private unless `is_site_public`.
    """

    def __init__(
        self, root, fold_sizes=(), sites=(), is_site_public=False, dataset=DATASET,
        question_count=TEST_QUESTION_COUNT, **columns,
    ):  # fmt: skip
        self.artifacts, self.dataset = ArtifactPaths(root / "artifacts"), dataset
        rows = pl.DataFrame(
            {
                "id": f"q{index:02}",
                "image": f"{index // 2}.png",
                "question": "Is it a CT?" if index % 2 else "Which organ?",
                "answer": "yes" if index % 2 else "lung" if index < 6 else "liver",
                "answer_type": "closed" if index % 2 else "open",
                "answer_type_inferred": False,
                "content_type": "Knowledge" if index < 5 else "Organ",
                "part": "test" if index < question_count else "train",
            }
            for index in range(question_count + 2)
        )
        defaults = {
            "patient": pl.lit(None, pl.String),
            "answers": pl.concat_list("answer"),
            "choices": pl.lit([], pl.List(pl.String)),
        }
        rows = rows.with_columns(**defaults | columns)
        write_json(self.artifacts.get_split_info(dataset), {"trained_on": None})
        write_json(self.artifacts.get_audit_summary(dataset), AUDIT | {"test_questions": question_count})
        (root / "dvc.yaml").touch()
        if fold_sizes:
            index, bounds = pl.int_range(pl.len()), pairwise(accumulate(fold_sizes, initial=0))
            parts = (pl.when(index.is_between(*pair, "left")).then(pl.lit("test")) for pair in bounds)
            rows = concat_folds(
                {k: rows.with_columns(part=part.fill_null("train")) for k, part in enumerate(parts)}
            )
        if sites:
            site = {"public": is_site_public, "values": {f"q{i:02}": value for i, value in enumerate(sites)}}
            write_json(self.artifacts.get_scoring_inputs(dataset), {"breakdown": {"site": site}})
        rows.write_parquet(self.artifacts.get_split_rows(dataset))
        audit_rows = rows.filter(part="test").select(
            "id", leaked=pl.int_range(pl.len()) < 4, question_in_training=pl.int_range(pl.len()) < 2
        )
        audit_rows.write_parquet(self.artifacts.get_audit_rows(dataset))
        self.evaluation_set = EvaluationSet.load(self.artifacts, dataset, dataset, "test")

    def write_predictions(
        self,
        name,
        error_count=0,
        network_error_count=None,
        shuffled_prediction="yes",
        confidence=0.9,
        facts=None,
        abstention_reason=None,
    ):
        """Write predictions whose first `error_count` are incorrect, and return their directory.

        If `facts` is set, the run uses graph answering and every answer cites `facts`. Otherwise, it
        uses a reranker if `network_error_count` is set.
        """

        def predict_answers(wrong_answer_count):
            return (
                pl.when(pl.int_range(pl.len()) < wrong_answer_count)
                .then(pl.lit("spleen"))
                .otherwise("answer")
            )

        has_postprocessing = network_error_count is not None
        directory = self.artifacts.get_predictions(name)
        summary = {
            "gigaflops": 1.5,
            "has_reranker": has_postprocessing and not facts,
            "reranker_dropped": False,
            "has_graph_answers": bool(facts),
            "is_zero_shot": False,
        }
        write_json(directory / "summary.json", summary)
        self.evaluation_set.rows.select(
            "id", "image", "question", "answer", "answer_type", "content_type",
            pl.selectors.by_name("fold", require_all=False),
            prediction=predict_answers(error_count),
            confidence=pl.lit(confidence, pl.Float64),
            abstained=bool(abstention_reason),
            reason=pl.lit(abstention_reason, pl.String),
            network_prediction=predict_answers(network_error_count if has_postprocessing else error_count),
            facts=pl.Series([facts or []] * self.evaluation_set.rows.height, dtype=FACTS_TYPE),
            shuffled_prediction=pl.lit(shuffled_prediction, pl.String),
        ).write_parquet(directory / "predictions.parquet")  # fmt: skip
        return directory

    def create_run(self, model="linear", seed=0, parent="reports", **prediction_options):
        name = f"{model}-{self.dataset}-{seed}"
        directory = self.artifacts.root.parent / parent / name
        score_predictions(self.evaluation_set, self.write_predictions(name, **prediction_options), directory)
        shutil.copyfile(self.artifacts.get_audit_summary(self.dataset), directory / "audit.json")
        write_json(self.artifacts.get_gallery(name), [])
        return Run.load(directory)

    def create_external_run(self, system="vlm", template="The answer is {}.", unanswered_count=0):
        """Score a system that formats each correct answer with `template`, and omits the first questions."""
        directory = self.artifacts.root.parent / "reports" / f"{system}-{self.dataset}"
        answers = self.evaluation_set.rows.select("id", "answer").rows()[unanswered_count:]
        predictions = {row_id: template.format(answer) for row_id, answer in answers}
        score_external_system(self.evaluation_set, predictions, directory)
        shutil.copyfile(self.artifacts.get_audit_summary(self.dataset), directory / "audit.json")
        return Run.load_external(directory, system, self.dataset)
