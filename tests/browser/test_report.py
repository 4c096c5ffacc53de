"""The HTML report, built from fabricated scores."""

import json
import re
from base64 import b64encode

import polars as pl
import pytest
from playwright.sync_api import expect

from pipeline.evaluation.export import export_scores
from pipeline.json_io import write_json
from pipeline.reporting.page import write_report
from pipeline.reporting.runs import Run
from tests.pipeline.data.images.image_factory import generate_png
from tests.pipeline.evaluation.run_factory import AUDIT, DATASET, PATIENT_COLUMN, RunFactory, create_sources

MARKUP = '</script></title>"><img src=x onerror=alert(1)>'
LONG_NAME = "SmolVLM_256M_Instruct_with_a_long_prompt"
NARROW_VIEWPORT = {"width": 390, "height": 844}


def create_runs(factory, sources):
    """Score a model with three seeds, which averages 80%, and a baseline with 20%."""
    sources["models"]["baseline"] = sources["models"]["linear"] | {"display_name": "Baseline"}
    runs = [factory.create_run(seed=seed, error_count=count) for seed, count in enumerate((3, 4, 5))]
    runs.append(factory.create_run("baseline", error_count=16))
    for run in runs:
        rows = [json.loads(line) for line in run.predictions_file.read_text().splitlines()]
        image = {"nodes": [], "jpeg": b64encode(generate_png()).decode()}
        write_json(factory.artifacts.get_gallery(run.name), [rows[index] | image for index in (0, 1, 19)])
    return runs


def write_graph(artifacts):
    write_json(artifacts.graph_stats, {"nodes": 3, "edges": 4, "relations": 3})
    names, types = ["lung", "chest", MARKUP], [["Organ"], ["Region"], [MARKUP]]
    tables = {
        "nodes": {"id": list("abc"), "name": names, "types": types, "count": [9, 5, 1]},
        "relations": {"name": ["part_of", "has_part", MARKUP]},
        "edges": {"head": [0, 1, 0, 2], "relation": [0, 1, 2, 2], "tail": [1, 0, 2, 0]},
    }
    for name, columns in tables.items():
        pl.DataFrame(columns).write_parquet(artifacts.get_graph_table(name))


@pytest.fixture(scope="module")
def public_report(tmp_path_factory):
    """Several seeds on a split that leaks, with a graph and with markup in the users' text."""
    root, sources = tmp_path_factory.mktemp("public"), create_sources()
    content_type = (
        pl.when(pl.int_range(pl.len()).is_in([8, 9])).then(pl.lit(MARKUP)).otherwise("content_type")
    )
    factory = RunFactory(root, content_type=content_type, question=pl.col("question") + MARKUP)
    audit = AUDIT | {"test_patients": 5, "test_patients_in_training": 2}
    write_json(factory.artifacts.get_audit_summary(DATASET), audit)
    write_graph(factory.artifacts)
    write_report(create_runs(factory, sources), factory.artifacts, sources, {"note": MARKUP * 9}, {}, root)
    return root / "index.html"


@pytest.fixture(scope="module")
def private_report(tmp_path_factory):
    """A private, cross-validated dataset with a breakdown, and an external system that writes sentences."""
    root, sources = tmp_path_factory.mktemp("private"), create_sources()
    sources["datasets"][DATASET] |= {"private": True, "format": "table"}
    factory = RunFactory(
        root, fold_sizes=(8, 12), sites=["secret north", "secret south"] * 10, patient=PATIENT_COLUMN,
        question="secret " + pl.col("question"), image="secret/" + pl.col("image"),
    )  # fmt: skip
    runs = []
    for run in [*create_runs(factory, sources), factory.create_external_run(LONG_NAME)]:
        directory = export_scores(run.directory, root / "exported" / run.name, is_private=True)
        (run.directory / "audit.json").copy_into(directory)
        runs.append(
            Run.load_external(directory, run.model, DATASET) if run.is_external else Run.load(directory)
        )
    write_report(runs, factory.artifacts, sources, {}, {}, root)
    return root / "index.html"


@pytest.fixture(scope="module")
def mixed_report(tmp_path_factory):
    """Three datasets: one with a tie at 73 of 74, one with folds, and one with an external system."""
    root, sources = tmp_path_factory.mktemp("mixed"), create_sources()
    sources["models"]["baseline"] = sources["models"]["linear"] | {"display_name": "Baseline"}
    tied = RunFactory(root, dataset="tied", question_count=74)
    folded = RunFactory(root, dataset="folded", fold_sizes=(4, 6, 10))
    shared = RunFactory(root, dataset="shared")
    for name in ("tied", "folded", "shared"):
        sources["datasets"][name] = sources["datasets"][DATASET]
        sources["models"]["linear"]["datasets"][name] = sources["models"]["linear"]["datasets"][DATASET]
    runs = [
        *(tied.create_run(model, error_count=1) for model in ("baseline", "linear")),
        folded.create_run(error_count=7),
        shared.create_run(error_count=14),
        shared.create_external_run(unanswered_count=1),
    ]
    write_report(runs, tied.artifacts, sources, {}, {}, root)
    return root / "index.html"


def read_table(tab, label):
    header, *rows = (
        row.locator("th, td").all_inner_texts()
        for row in tab.get_by_role("region", name=label).locator("tr").all()
    )
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def test_report_opens_with_paired_difference_and_leak_warning(tab, public_report):
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(public_report.as_uri())
    headline = tab.locator(".headline")
    expect(headline).to_be_in_viewport(ratio=1)
    expect(headline.locator(".lead")).to_have_text("Linear probe has the highest score, 80.0%.")
    expect(headline.locator("li")).to_have_text(
        re.compile(
            r"Against Baseline \(20.0%\): \+60.0 points\s+\(95% interval \+\S+ to \+\S+\). Significant"
        )
    )
    expect(headline).to_contain_text("2 of 5 test patients in training; 4 of 20 test questions leaked")
    scores = read_table(tab, "scores")["Linear probe"]
    assert (scores["Seeds"], scores["Overall"]) == ("3", "80.0 ± 5.0")
    assert [url for url in requests if not url.startswith("data:")] == [public_report.as_uri()]


def test_private_report_shows_folds_external_system_and_breakdown_but_no_row(tab, private_report):
    tab.goto(private_report.as_uri())
    headline = tab.locator(".headline")
    expect(headline).to_contain_text("extracted accuracy on 20 test questions, pooled over 2 folds")
    expect(headline.locator(".lead")).to_have_text(
        f"{LONG_NAME} has the highest score, 100.0%, on too few patients or images to test the difference."
    )
    expect(headline.locator("li")).to_contain_text(["at least 10 patients or images). Not tested."] * 2)
    scores = read_table(tab, "scores")
    assert (scores["Linear probe"]["Folds"], scores["Linear probe"]["Overall"]) == ("2", "75.0 ± 35.4")
    assert scores[LONG_NAME]["Extracted"] == "100.0 ± 0.0"
    assert [row["Baseline"] for row in read_table(tab, "By site").values()] == ["20.0", "20.0"]
    expect(tab.locator("#examples")).to_contain_text("Runs on private datasets or triples are left out")
    expect(tab.locator("figure, select")).to_have_count(0)
    assert not re.search(r"secret|MRN\d|spleen|image/jpeg", private_report.read_text())


def test_each_dataset_has_its_own_headline_and_columns(tab, mixed_report):
    tab.goto(mixed_report.as_uri())
    expect(tab.locator(".headline h3")).to_have_text(
        [
            "folded: exact match on 20 test questions, pooled over 3 folds",
            "shared: extracted accuracy on 20 test questions",
            "tied: exact match on 74 test questions",
        ]
    )
    expect(tab.locator(".lead")).to_have_text(
        [
            "Linear probe scores 65.0%.",
            "vlm has the highest score, 95.0%.",
            "Baseline shares the highest score, 98.6%, but is not significantly better than Linear probe.",
        ]
    )
    expect(tab.locator(".headline li").last).to_have_text(
        "Against Linear probe (98.6%): +0.0 points (95% interval 0.0 to 0.0). Not significant."
    )
    expect(tab.locator(".headline").nth(1)).to_contain_text("vlm has no prediction for 1 of the questions")
    folded, shared, tied = (read_table(tab, f"{name}: scores") for name in ("folded", "shared", "tied"))
    assert (folded["Linear probe"]["Folds"], folded["Linear probe"]["Overall"]) == ("3", "50.0 ± 50.0")
    assert [shared["vlm"][header] for header in ("Seeds", "Overall", "Extracted")] == ["–", "0.0", "95.0"]
    assert [row["Overall"] for row in tied.values()] == ["98.6", "98.6"]
    assert "Folds" not in tied["Baseline"]


@pytest.mark.parametrize("report_name", ["public_report", "private_report"])
def test_layout_on_narrow_screen(tab, request, report_name):
    tab.set_viewport_size(NARROW_VIEWPORT)
    tab.goto(request.getfixturevalue(report_name).as_uri())
    expect(tab.locator(".lead")).to_be_in_viewport(ratio=1)
    for link in tab.get_by_role("navigation").get_by_role("link").all():
        link.click()
        expect(tab.get_by_role("heading", name=link.inner_text(), exact=True)).to_be_in_viewport()
    tab.get_by_role("link", name="Scores").click()
    for cell in tab.locator("#scores td:nth-child(-n+3)").all():  # the name and the overall scores
        expect(cell).to_be_in_viewport(ratio=0.99)
    rows = list(read_table(tab, "scores").values())
    assert all(any(row[header].strip("–") for row in rows) for header in rows[0])
    expect(tab.locator("pre")).to_be_hidden()
    tab.get_by_text("params.yaml and the profile").click()
    expect(tab.locator("pre")).to_be_visible()
    assert tab.evaluate("document.documentElement.scrollWidth") == NARROW_VIEWPORT["width"]


def test_graph_enlarges_with_relation_names(tab, public_report):
    tab.set_viewport_size(NARROW_VIEWPORT)
    tab.goto(public_report.as_uri())
    for text in ("Organ", "part_of", MARKUP):
        expect(tab.locator(".legend span", has_text=text).first).to_be_visible()
    graph = tab.locator("#graph-view svg")
    width = graph.bounding_box()["width"]
    tab.get_by_role("button", name="Enlarge").click()
    assert graph.bounding_box()["width"] > 4 * width
    expect(graph.locator(".relation:visible")).to_contain_text(["part_of", MARKUP])
    assert tab.evaluate("document.documentElement.scrollWidth") == NARROW_VIEWPORT["width"]
    tab.get_by_role("button", name="Fit to page").click()
    assert graph.bounding_box()["width"] == width


def test_gallery_counts_matches_and_has_empty_states(tab, public_report):
    tab.goto(public_report.as_uri())
    status, figures = tab.get_by_role("status"), tab.locator("figure:visible")
    expect(status).to_have_text("Showing 6 of 40 matching answers.")
    expect(figures.first).to_contain_text(MARKUP)
    tab.get_by_label("Run", exact=True).select_option(f"linear-{DATASET}-0")
    tab.get_by_label("Outcome").select_option("wrong")
    expect(status).to_have_text("Showing 2 of 3 matching answers.")
    expect(figures).to_have_count(2)
    tab.get_by_label("Content type", exact=True).select_option(MARKUP)
    expect(status).to_have_text("No answer matches these filters.")
    tab.get_by_label("Outcome").select_option("right")
    expect(status).to_contain_text("Showing 0 of 2 matching answers. The sample contains none")
    expect(figures).to_have_count(0)
    tab.get_by_role("button", name="Reset filters").click()
    expect(status).to_have_text("Showing 6 of 40 matching answers.")
    expect(figures).to_have_count(6)


def test_gallery_names_file_with_other_wrong_answers(tab, public_report):
    tab.goto(public_report.as_uri())
    path_template, marker = tab.locator("#examples code").all_inner_texts()
    file = public_report.parent / path_template.replace("<run>", f"linear-{DATASET}-0")
    assert file.read_text().count(marker) == 3


def test_gallery_agrees_with_menus_after_back(tab, public_report, private_report):
    def expect_outcome(outcome, figure_count, match_count):
        expect(tab.get_by_label("Outcome")).to_have_value(outcome)
        expect(tab.get_by_role("status")).to_contain_text(f"Showing {figure_count} of {match_count} ")
        expect(tab.locator(f"figure[data-outcome={outcome}]:visible")).to_have_count(figure_count)
        expect(tab.locator("figure:visible")).to_have_count(figure_count)

    tab.goto(public_report.as_uri())
    tab.get_by_label("Outcome").select_option("right")
    tab.goto(private_report.as_uri())
    tab.go_back()
    expect_outcome("right", 2, 21)
    tab.get_by_role("link", name="Settings").click()
    tab.get_by_label("Outcome").select_option("wrong")
    tab.go_back()
    expect_outcome("wrong", 4, 19)
