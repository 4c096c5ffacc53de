"""`python -m stages.orchestration.runner.launcher MODULE [ARGUMENT…]` runs torchrun or `accelerate launch`.

Both forward a signal to their workers and then raise SignalException, whose traceback would hide the workers'
message about their checkpoint.
"""

import runpy
import sys

from torch.distributed.elastic.multiprocessing.api import SignalException

if __name__ == "__main__":
    try:
        runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
    except SignalException as error:
        sys.exit(128 + error.sigval)
