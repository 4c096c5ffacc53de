"""Measure the precision and recall of cited answers: python -m benchmarks.queries QUESTIONS TRIPLES.

QUESTIONS is JSONL or TSV. Each row has a `question`, and one of:
- `entity` and `relation`. A citation is right if each fact has that relation, and that entity on one side.
- `expected`: the answers, separated by ";", or "abstain". A citation is right if it gives exactly those.
"""

import argparse
import csv
import json
import re
import statistics
import time
from collections import Counter
from pathlib import Path

from kg.query.answer import KnowledgeAnswer
from kg.query.encoder import DEFAULT_ENCODER
from kg.query.knowledge import load_knowledge
from kg.triples.names import normalize_name

LABEL_PATTERN = re.compile(r"(?:^|\. )[^:;.]+: ")  # of each part of an answer, such as "cause: "


def read_rows(path: Path) -> list[dict[str, str]]:
    lines = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    if path.suffix == ".tsv":
        return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))
    return list(map(json.loads, lines))


def is_right_citation(row: dict[str, str], answer: KnowledgeAnswer) -> bool:
    if "expected" in row:
        texts = (row["expected"], LABEL_PATTERN.sub(";", answer.answer))
        expected, actual = (set(map(normalize_name, text.split(";"))) - {""} for text in texts)
        return expected == actual
    entity = normalize_name(row["entity"])
    return all(
        fact.relation == row["relation"] and entity in (normalize_name(fact.head), normalize_name(fact.tail))
        for fact in answer.facts
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("questions", type=Path)
    parser.add_argument("triples", type=Path)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER, help='a Hub name or a directory; "" for none')
    parser.add_argument("--terminology", type=Path)
    parser.add_argument("--errors", action="store_true", help="print each wrong citation and missed answer")
    arguments = parser.parse_args()
    knowledge = load_knowledge(
        arguments.triples, encoder=arguments.encoder, terminology=arguments.terminology
    )
    rows, outcomes, seconds = read_rows(arguments.questions), Counter[str](), []
    for row in rows:
        start = time.thread_time()
        answer = knowledge.ask(row["question"])
        seconds.append(time.thread_time() - start)
        if answer.abstained:
            outcome = "rightly abstained" if row.get("expected") == "abstain" else "missed"
        else:
            outcome = "right" if is_right_citation(row, answer) else "wrong"
        outcomes[outcome] += 1
        if arguments.errors and outcome in ("wrong", "missed"):
            expected = row.get("expected") or f"{row['entity']}, {row['relation']}"
            print(
                f"{outcome}: {row['question']} [{expected}] {answer.query}: {answer.reason or answer.answer}"
            )
    cited_count = outcomes["right"] + outcomes["wrong"]
    answerable_count = sum(row.get("expected") != "abstain" for row in rows)
    for label, count, total in (
        ("Questions that cite anything", cited_count, len(rows)),
        ("Precision: citations that are right", outcomes["right"], cited_count),
        ("Recall: answerable questions with the right citation", outcomes["right"], answerable_count),
    ):
        print(f"{label}: {count} of {total} ({count / max(total, 1):.1%})")
    print(f"CPU time of the main thread for a question: median {1000 * statistics.median(seconds):.0f} ms")


if __name__ == "__main__":
    main()
