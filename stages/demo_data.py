"""Generate the synthetic demo set."""

from pipeline.data.datasets.synthetic.generate import generate_demo
from pipeline.paths import DEMO_DIRECTORY

from .orchestration.runner.stage import Stage


def run_stage(stage: Stage) -> None:
    generate_demo(DEMO_DIRECTORY)
