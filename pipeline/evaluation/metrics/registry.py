"""Register metrics by import. Each function's alias is its key in details.json.

A metric takes a DataFrame with the columns of the split, `prediction`, `normalized_prediction`, `correct`,
`extracted_correct` and, except under `kgvqa score`, `confidence`, which is null for an out-of-distribution
image. It returns a JSON-serializable value, or None to omit its key. Registration is a static import so that
the metric's code is part of the `evaluate` stage's fingerprint.
"""

# Import order is key order.
# ruff: noqa: F401, I001
from .breakdown import compute_accuracy_intervals as intervals
from .breakdown import compute_content_type_accuracy as content_types
from .text import compute_open_answer_metrics as open_answers
from .calibration import compute_calibration_metrics as calibration
from .breakdown import compute_top_prediction_share as top_prediction_share
