"""A killed training stage resumes from its last checkpoint, and matches an uninterrupted run."""

from pathlib import Path

import pytest

KILL_SCRIPT = Path(__file__).with_name("kill_stage.py")
STAGES = {  # maps a profile section to its DVC stage and output directory
    "pretrain": ("pretrain", "artifacts/stage_one"),
    "mmcap": ("finetune@mmcap-demo-0", "artifacts/networks/mmcap-demo-0/final"),
    "kg_cmi": ("finetune@kg_cmi-demo-0", "artifacts/networks/kg_cmi-demo-0/final"),
}


def configure_training(project, section):
    """Enable dropout and frequent checkpoints, for more than one epoch. Return the stage's arguments."""
    with project.edit_yaml() as params:
        params["runtime"] = {"checkpoint_minutes": 0, "log_every": 2}
    with project.edit_yaml("profiles/tiny.yaml") as profile:
        profile[section]["training"] |= {"steps": 32, "validations": 4}
        dropout_owners = {
            "pretrain": profile["pretrain"]["model"]["adapter"],
            "kg_cmi": profile["kg_cmi"]["model"],
        }
        dropout_owners.get(section, {})["dropout"] = 0.2
    project.run("python", "-m", "stages", "check")
    return STAGES[section][0].replace("@", "-").split("-")


def run_until_killed(project, phase, step, arguments):
    return project.run("python", KILL_SCRIPT, phase, step, *arguments, expect_failure=True)


def append_line(file, line):
    file.write_text(f"{file.read_text()}{line}\n")


@pytest.mark.slow
@pytest.mark.parametrize("section", ["pretrain", "mmcap", "kg_cmi"])
def test_resume_after_kills_and_comment_edit_gives_same_weights(project, section):
    arguments, (stage, output_directory) = configure_training(project, section), STAGES[section]
    project.run("python", "-m", "stages", *arguments)
    weights_file = project / output_directory / "model.safetensors"
    curve_file = next((project / "artifacts/curves").glob(f"{section}*")) / "plots/metrics/train/loss.tsv"
    expected_weights, expected_curve = weights_file.read_bytes(), curve_file.read_text()

    assert "Resuming" not in run_until_killed(project, "step", 5, arguments)
    assert "Resuming at step 4 " in run_until_killed(project, "checkpoint", 16, arguments)
    assert list((project / ".kgvqa/resume").rglob("partial/best.safetensors"))
    assert "Resuming at step 14 " in run_until_killed(project, "step", 30, arguments)
    append_line(project / "pipeline/training/trainer.py", "# A comment.")
    assert "Resuming at step 28 " in project.run("dvc", "repro", stage)

    assert weights_file.read_bytes() == expected_weights
    assert curve_file.read_text() == expected_curve
    assert not any((project / ".kgvqa/resume").iterdir())


@pytest.mark.slow
def test_code_change_invalidates_checkpoint(project):
    run_until_killed(project, "step", 5, configure_training(project, "mmcap"))
    assert list((project / ".kgvqa/resume").rglob("step-*"))
    append_line(project / "pipeline/models/mmcap/model.py", "IS_EDITED = True")
    output = project.run("dvc", "repro", STAGES["mmcap"][0])
    assert "Step 32 of 32" in output and "Resuming" not in output


@pytest.mark.slow
def test_forced_rerun_is_byte_identical(project, completed_project):
    assert {"link", *(stage for stage, _ in STAGES.values())} <= project.repro("--force")
    assert (project / "dvc.lock").read_text() == (completed_project / "dvc.lock").read_text()
    for run_name in ("mmcap-demo-0", "kg_cmi-demo-0"):
        path = f"reports/{run_name}/predictions.jsonl"
        assert project.read_jsonl(path) == completed_project.read_jsonl(path)
