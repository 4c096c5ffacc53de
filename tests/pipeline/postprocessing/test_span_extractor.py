from pipeline.postprocessing.span_extractor import SpanExtractor

OPTIONS = [
    ("solid", "cystic"),
    ("left", "right"),
    ("a CT", "an MRI"),
    ("acute", "chronic"),
    ("dark", "bright"),
]


def test_extractor_selects_unseen_options_only_in_choice_questions():
    rows = [(f"Is the mass {a} or {b}?", (a, b)[index % 2]) for index, (a, b) in enumerate(OPTIONS)]
    rows += [(f"Is the mass {word}?", "yes") for pair in OPTIONS for word in pair]
    extractor = SpanExtractor(max_words=3)
    extractor.fit(*zip(*rows, strict=True))
    choice_spans, yes_no_spans = extractor(["Is the mass ROUND or oval?", "Is the mass round?"])
    assert set(sorted(choice_spans, key=choice_spans.get)[-2:]) == {"round", "oval"}
    assert "hepatitis a" in extractor(["Is it hepatitis A or B?"])[0]
    assert sum(choice_spans.values()) > 0.5 > 0.2 > sum(yes_no_spans.values())
