"""Run each stage in the arguments while every write to a file fails, and print its exit message.

A file size limit of 0 causes the same exception types as a full disk, with another errno. It is set only
after the stage's imports and the hashing of its inputs, so that the first failure is in the stage's own code.
"""

import resource
import shutil
import sys
import traceback
from importlib import import_module

from stages.orchestration.runner.declaration import read_declaration
from stages.orchestration.runner.main import main

ORIGINAL_LIMITS = resource.getrlimit(resource.RLIMIT_FSIZE)


def run_stage_without_disk_space(name, *arguments):
    module = import_module(f"stages.{name}")
    run_stage = module.run_stage

    def run_with_limit(*stage_arguments):
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, ORIGINAL_LIMITS[1]))
        run_stage(*stage_arguments)

    for output in read_declaration(name, arguments).outputs:
        shutil.rmtree(output) if output.is_dir() else output.unlink()
    module.run_stage, sys.argv[1:] = run_with_limit, [name, *arguments]
    try:
        main()
    except SystemExit as error:
        print(f"\nExit of {name}: {error}")
    except Exception:
        traceback.print_exc()
    resource.setrlimit(resource.RLIMIT_FSIZE, ORIGINAL_LIMITS)


if __name__ == "__main__":
    for command in sys.argv[1:]:
        run_stage_without_disk_space(*command.split())
