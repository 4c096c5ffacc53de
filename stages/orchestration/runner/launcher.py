"""`python -m stages.orchestration.runner.launcher MODULE [ARGUMENT…]` runs torchrun or `accelerate launch`.

Both raise an exception after a signal or a rank's failure. Its traceback would hide the ranks' own messages.
"""

import runpy
import sys

from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

from .processes import terminate_with_parent

if __name__ == "__main__":
    terminate_with_parent()
    try:
        runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
    except SignalException as error:
        sys.exit(128 + error.sigval)
    except ChildFailedError:  # torchrun has logged the rank and its exit code
        sys.exit(1)
