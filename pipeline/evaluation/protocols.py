"""The data and splits that the papers used, keyed by data format."""

PAPER_MODELS = ["mmcap", "kg_cmi"]
PAPER_MODELS_BY_FORMAT = {"ovqa": ["kg_cmi"]}  # formats for which only one paper reports a score
PAPER_CAPTION_FORMATS = {"roco", "medicat"}
PAPER_SPLITS = {"slake": "official", "vqa_rad": "mevf", "ovqa": "official"}
PAPER_TEST_QUESTION_COUNTS = {"slake": 1061, "vqa_rad": 451, "ovqa": 1902}
