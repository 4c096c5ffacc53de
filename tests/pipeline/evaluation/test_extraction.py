import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.data.answers import normalize_answer
from pipeline.evaluation.extraction import extract_answer, is_sentence

CHOICES = ["Liver", "A mass", "Hepatitis C", "Spleen"]
FRAGMENTS = [
    "<answer>", "</answer>", "<think>", "</think>", "\\boxed{", "}", "{", "The answer is ", "Final answer:",
    "yes", "No", "A", "B.", "(c)", ", ", ". ", "\n", "- ", " or ", "**", "liver", " ",
]  # fmt: skip
TEMPLATES = [
    "{}", "The answer is {}.", "Answer: {}", "**Final answer:** {}", "<answer> {} </answer>",
    "<think>The answer is bone. No, wait.</think>\n<answer>{}</answer>", "\\boxed{{\\text{{{}}}}}",
    "The organ is dense, so the correct answer is **{}**. It is well defined.", "$\\boxed{{{}}}$",
]  # fmt: skip


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("The answer is CT.", "CT"),
        ("the answer is: CT, because bone is bright", "CT"),
        ('The answer is "CT". Bone is bright.', "CT"),
        ("Answer: CT\nExplanation: bone is bright.", "CT"),
        ("The answer is 2.5 cm.", "2.5 cm"),
        ("The answer is E. coli.", "E. coli"),
        ("The answer is hepatitis B. It is common.", "hepatitis B"),
        ("The answer is T2*.", "T2*"),
        ("The answer is not CT.", "not CT"),
        ("The answer is no pneumothorax.", "no pneumothorax"),
        ("The answer is:\n1. Liver\n2. Spleen\n\nBoth are enlarged.", "liver spleen"),
        ("The answer is CT. On reflection, the final answer is MRI.", "MRI"),
        ("If the answer is yes, operate. Here the answer is no.", "no"),
        ("The answer is CT. <ANSWER>MRI</ANSWER>", "MRI"),
        ("<answer></answer> <answer>The answer is \\boxed{< 5 mm}</answer>", "< 5 mm"),
        ("\\boxed{50\\%}", "50%"),
        ("<think>Yes.</think> Liver", "liver"),
        ("<think>The answer is CT. But", ""),
        ("Yes, there is no effusion.", "yes"),
        ("Yes the lung is normal", "yes"),
        ("**No**. The heart is normal.", "no"),
        ("No it is not", "no"),
        ("No - the heart is normal", "no"),
        ("It is dense. <|begin_of_box|>CT<|end_of_box|>", "CT"),
        ("<think>MRI?</think><answer>It is dense. <|begin_of_box|>CT<|end_of_box|></answer>", "CT"),
        ("<think>MRI?</think> <answer> CT", "CT"),
        ("## Thinking\nThe answer is MRI.\n\n## Final Response\n\nCT\n## Notes\nNone", "CT"),
        ("## Thinking\nThe answer is MRI.", ""),
        ('```json\n{"reason": "the answer is not MRI", "Answer": "CT"}\n```', "CT"),
        ("{'answer': 'CT', 'reason': 'Bone is", "CT"),
        ('{"answer": ["liver", "spleen"]}', "liver spleen"),
        ('{"answer": false}', "no"),
        ('{"answer": 2}', "2"),
        ('{"answer": null, "reason": "The answer is CT."}', ""),
        ("The answer is: The answer is: CT", "CT"),
        ("The answer is MRI. Wait, the bone is bright.", ""),
        ("The answer is liver. No, it is the spleen.", ""),
        ("The answer is no. No, it is not enlarged.", "no"),
        ("The answer is MRI.</think>CT<|im_end|>", "CT"),
        ("<s><b>CT</b></s>", "CT"),
        ("CT <explanation>The answer is not MRI.</explanation>", "CT"),
        (
            "<|channel|>analysis<|message|>Answer: MRI<|end|><|start|>assistant<|channel|>final<|message|>CT",
            "CT",
        ),
        ("<5 mm", "<5 mm"),
        ("\x1b[1;32mCT\x1b[0m", "CT"),
        ("<image>\nCT", "CT"),
        ("USER: <image>\nAnswer: CT or MRI? ASSISTANT: CT</s>", "CT"),
        ("<|im_start|>user\nWhich modality?<|im_end|>\n<|im_start|>assistant\nCT<|im_end|>", "CT"),
        ("<bos><start_of_turn>model\nCT<end_of_turn>", "CT"),
        ("Thought: The answer is MRI.\nResponse: CT", "CT"),
        ('{"prediction": "CT"}', "CT"),
        ('{"response": "It is not an MRI.", "answer": "CT"}', "CT"),
    ],
)
def test_extract_answer_reads_stated_answer(output, expected):
    assert normalize_answer(extract_answer(output)) == normalize_answer(expected)


@pytest.mark.parametrize(
    "output",
    [
        "no pneumothorax", "No acute findings.", "No-reflow", "Nodule", "No. 3 rib", "Yesterday", "B",
        "I don't think the answer is CT.", "The answer isn't CT.",
    ],
)  # fmt: skip
def test_extract_answer_keeps_output_without_statement(output):
    assert extract_answer(output) == output


@pytest.mark.parametrize(
    "output",
    [
        "Yes and no", "yes/no", "No or yes", "Yes. No.", "Yes, it is. Actually no, it is not.",
        "The answer is CT. The answer is MRI.", "<answer>yes</answer><answer>no</answer>",
        "\\boxed{CT} or \\boxed{MRI}",
    ],
)  # fmt: skip
def test_conflicting_output_has_no_answer(output):
    assert extract_answer(output) == ""


@pytest.mark.parametrize(
    ("opening", "closing"),
    [("◁think▷", "◁/think▷"), ("<unused94>thought", "<unused95>"), ("[THINK]", "[/THINK]"),
     ("<|begin_of_thought|>", "<|end_of_thought|>"), ("<seed:think>", "</seed:think>"),
     ("<scratchpad>", "</scratchpad>"), ("<think>I must use <think> tags.", "</think>"),
     ("Thinking...\n", "\n...done thinking.\n")],
)  # fmt: skip
def test_extract_answer_ignores_guess_in_any_reasoning_block(opening, closing):
    reasoning = f"{opening} The answer is MRI. <answer>MRI</answer>"
    assert extract_answer(f"{reasoning}{closing}CT") == "CT"
    assert extract_answer(reasoning) == extract_answer(reasoning + closing) == ""


def test_extract_answer_ignores_guess_in_json_reasoning():
    reasoning = '{"reasoning": "It is \\"dark\\". The answer is MRI. But'
    assert extract_answer(reasoning + '", "result": "CT"}') == "CT"
    assert "MRI" not in extract_answer(reasoning)


def test_is_sentence():
    assert all(map(is_sentence, ["It is a CT.", "Kidneys appear normal", "The mass compresses the trachea."]))
    assert not any(map(is_sentence, ["the pancreatic head", "right upper lobe of the lung", "liver, " * 9]))


@pytest.mark.parametrize(
    "output",
    ["D", "d", "(D)", "D.", "D) Spleen", "D: spleen", "D. spleen", "Option D", "D\nIt is enlarged.",
     "The correct option is (D).", "The answer is D. It is enlarged.", "Answer: D because it is enlarged"],
)  # fmt: skip
def test_extract_answer_resolves_choice_letter(output):
    assert extract_answer(output, CHOICES) == "Spleen"


@pytest.mark.parametrize(
    "output",
    ["A cyst", "B-cell lymphoma", "C. difficile", "E", "A or B", "A, B, C, D", "A. Spleen", "(a) or (b)",
     "A. Liver\nB. A mass\nC. Hepatitis C\nD. Spleen", "The answer is A. B. C. D."],
)  # fmt: skip
def test_extract_answer_does_not_resolve_ambiguous_letter(output):
    assert extract_answer(output, CHOICES) not in CHOICES


def test_extract_answer_prefers_choice_text_to_letter():
    assert extract_answer("A mass", CHOICES) == "A mass"
    assert extract_answer("A", ["B", "A"]) == "A"
    assert extract_answer("A. Hepatitis B.", ["Hepatitis B", "Cirrhosis"]) == "Hepatitis B"


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(TEMPLATES),
    st.lists(
        st.sampled_from(["left", "Lung", "T2", "2.5", "cm", "X-Ray", "no mass"]), min_size=1, max_size=4
    ),
)
def test_extract_answer_inverts_templates(template, words):
    answer = " ".join(words)
    assert normalize_answer(extract_answer(template.format(answer))) == normalize_answer(answer)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3)).map("".join), st.sampled_from([[], CHOICES])
)
def test_extract_answer_returns_only_choices_or_characters_of_output(output, choices):
    answer = extract_answer(output, choices)
    characters = iter(output.casefold())
    assert answer in choices or all(letter in characters for letter in answer.casefold() if letter.isalnum())
