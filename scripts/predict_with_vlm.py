"""Answer the questions of `kgvqa export` with a vision-language model from the Hugging Face Hub.

The output has the columns `id` and `prediction`, for `kgvqa score` or an `external` entry. This script does
not import kgvqa, so it can be copied to another machine together with the export.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from tqdm import tqdm
from transformers import AutoModelForImageTextToText, AutoProcessor


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path, help="a split of an export, such as export/test.jsonl")
    parser.add_argument("--model", required=True, help="a Hub id or a local directory")
    parser.add_argument(
        "--out", type=Path, help="a new file (default: SPLIT.MODEL.jsonl in the export, which git ignores)"
    )
    parser.add_argument(
        "--instruction",
        default="Answer the question using a single word or phrase.",
        help="appended to each prompt (default: %(default)s)",
    )
    parser.add_argument("--max-new-tokens", type=int, default=32, help="default: %(default)s")
    parser.add_argument(
        "--sample",
        type=int,
        help="answer only this many questions, drawn with seed 0, for `kgvqa score --subset`",
    )
    parser.add_argument(
        "--processor-options", type=json.loads, default={}, help="JSON keyword arguments for AutoProcessor"
    )
    arguments = parser.parse_args()
    model_name = Path(arguments.model).name
    arguments.out = arguments.out or arguments.questions.with_suffix(f".{model_name}.jsonl")
    if arguments.questions.suffix != ".jsonl" or not arguments.questions.is_file():
        parser.error(f"{arguments.questions} is not a .jsonl file. Create one with `kgvqa export`.")
    if arguments.out.exists():
        parser.error(f"{arguments.out} already exists. Remove it, or set --out to another file.")
    if arguments.sample is not None and arguments.sample < 1:
        parser.error("--sample must be at least 1.")
    return arguments


def generate_answers(
    model: Any, processor: Any, rows: list[dict[str, Any]], arguments: argparse.Namespace
) -> Iterator[str]:
    """Yield the greedily decoded output for each row. The model receives only its image and `prompt`."""
    for row in tqdm(rows, "Answering"):
        with Image.open(arguments.questions.parent / row["image"]) as image:
            content = [
                {"type": "image", "image": image},
                {"type": "text", "text": f"{row['prompt']}\n{arguments.instruction}".strip()},
            ]
            inputs = processor.apply_chat_template(
                [{"role": "user", "content": content}],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
            ).to(model.device, dtype=model.dtype)
        output_ids = model.generate(**inputs, max_new_tokens=arguments.max_new_tokens, do_sample=False)
        yield processor.decode(
            output_ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True
        ).strip()


def main() -> None:
    arguments = parse_arguments()
    rows = [json.loads(line) for line in arguments.questions.read_bytes().splitlines()]
    if arguments.sample:
        rows = random.Random(0).sample(rows, min(arguments.sample, len(rows)))
    processor = AutoProcessor.from_pretrained(arguments.model, **arguments.processor_options)
    # Most CPUs emulate 16-bit arithmetic, which is slower than float32.
    dtype = "auto" if torch.accelerator.is_available() else torch.float32
    model = AutoModelForImageTextToText.from_pretrained(arguments.model, dtype=dtype, device_map="auto")
    with arguments.out.open("x") as file:
        for row, answer in zip(rows, generate_answers(model, processor, rows, arguments), strict=True):
            print(json.dumps({"id": row["id"], "prediction": answer}), file=file, flush=True)
    print(f"Wrote {len(rows)} predictions to {arguments.out}")


if __name__ == "__main__":
    main()
