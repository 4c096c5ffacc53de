import sys

from pipeline.errors import InputError
from pipeline.escaping import escape_control_characters

from .forecast import forecast_pipeline
from .formatting import format_forecasts

try:
    print(escape_control_characters(format_forecasts(forecast_pipeline(sys.argv[1:]))))
except (InputError, OSError) as error:
    sys.exit(escape_control_characters(str(error)))
except KeyboardInterrupt:
    sys.exit("Interrupted. The files that were hashed are not read again.")
