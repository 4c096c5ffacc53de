import sys
import warnings
from importlib import import_module

import pytest
from transformers.utils import logging as transformers_logging

from tests.projects import ROOT


def import_and_load_models():
    for name in ("mmcap", "kg_cmi"):
        import_module("pipeline").load(ROOT / "tests/fixtures/format_1" / name)
    import_module("pipeline.models.concept_alignment.model")


def get_logging_state():
    return transformers_logging.get_verbosity(), transformers_logging.is_progress_bar_enabled()


def set_logging_state(verbosity, has_progress_bar):
    transformers_logging.set_verbosity(verbosity)
    if has_progress_bar:
        transformers_logging.enable_progress_bar()
    else:
        transformers_logging.disable_progress_bar()


@pytest.mark.parametrize("has_progress_bar", [True, False])
def test_import_and_load_preserve_logging_and_warning_filters(monkeypatch, request, has_progress_bar):
    original_state = get_logging_state()
    request.addfinalizer(lambda: set_logging_state(*original_state))
    with warnings.catch_warnings():  # third-party packages add filters on their first import
        import_and_load_models()
    for name in [name for name in sys.modules if name.partition(".")[0] == "pipeline"]:
        monkeypatch.delitem(sys.modules, name)

    set_logging_state(transformers_logging.INFO, has_progress_bar)
    expected_filters = list(warnings.filters)
    import_and_load_models()
    assert get_logging_state() == (transformers_logging.INFO, has_progress_bar)
    assert warnings.filters == expected_filters
