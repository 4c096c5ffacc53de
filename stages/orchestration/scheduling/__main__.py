"""`python -m stages.orchestration.scheduling OPTIONS [TARGET…]`. OPTIONS is ExecutionOptions as JSON."""

import sys
from io import TextIOWrapper

from pydantic import TypeAdapter

from pipeline.errors import InputError
from pipeline.escaping import escape_control_characters
from pipeline.project.execution_options import ExecutionOptions

from .scheduler import run_pipeline

if isinstance(sys.stdout, TextIOWrapper):  # the locale may not be able to encode a stage's log
    sys.stdout.reconfigure(errors="backslashreplace")
try:
    run_pipeline(sys.argv[2:], TypeAdapter(ExecutionOptions).validate_json(sys.argv[1]))
except (InputError, OSError) as error:
    sys.exit(escape_control_characters(str(error)))
except KeyboardInterrupt:
    sys.exit("Interrupted before any stage started.")
