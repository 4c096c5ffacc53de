"""Reduce a sentence to its short answer with a pretrained model, which never receives a reference answer."""

import dbm.sqlite3
import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..errors import InputError
from ..paths import STATE_DIRECTORY
from .config import EXTRACTION_CHECKPOINT, EXTRACTION_REVISION
from .extraction import VERB

CACHE_FILE = STATE_DIRECTORY / "extraction.sqlite"  # may hold private text
BATCH_SIZE = 16
MAX_CONTEXT_LENGTH = 500  # in characters; a longer output is read at its start and at its end
MAX_ANSWER_TOKENS = 24
MIN_YES_NO_PROBABILITY = 0.75
SPAN_PROMPT = "{context}\n\nAnswer this question in as few words as possible: {question}"
YES_NO_PROMPT = (
    '{context}\n\nBased on the paragraph above can we conclude that "{question}"?\n\n'
    "OPTIONS:\n- Yes\n- It's impossible to say\n- No"
)
YES_NO_TOKENS = ("Yes", "No", "It")  # the first token of each option

_YES_NO_QUESTION_PATTERN = re.compile(
    r"(?:is|are|was|were|do|does|did|can|could|has|have)\b(?!.*\b(?:or|what|which|where)\b)", re.IGNORECASE
)
_UNDECIDED_PATTERN = re.compile(r"\bor (?:may |might )?not\b|\bwhether\b", re.IGNORECASE)
_NEGATION_PATTERN = re.compile(r"\b(?:no|not|cannot|neither|nor|unlikely|whether)\b|n['’]t\b", re.IGNORECASE)
_CLAUSE_END_PATTERN = re.compile(r"[,;:.!?](?:\s|$)|\b(?:but|and|with)\b")
_PRECEDING_ITEM_PATTERN = re.compile(
    rf"(?:\b(?:and|or|than) |/|\b{VERB}(?: [\w-]+,?){{1,12}}, )(?:the |an? )?$", re.IGNORECASE
)
_ITEM_WORD = (
    rf"(?!(?:{VERB}|and|or|not|which|that|it|they|as|in|on|with|specifically|meaning|because)\b)[\w'-]++"
)
# What follows a span and belongs to its answer: an acronym, and the other items of a list.
_CONTINUATION_PATTERN = re.compile(
    rf"(?: \([^()]{{1,50}}\))?(?:(?:,? (?:and|or) |, |/){_ITEM_WORD}(?: {_ITEM_WORD}){{0,4}})*", re.IGNORECASE
)


def fetch_extraction_model() -> Path:
    """Return the directory of `EXTRACTION_CHECKPOINT` in the Hugging Face cache, downloading it if absent."""
    from huggingface_hub import hf_hub_download

    names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
    try:  # With a commit hash as the revision, a cached file needs no request.
        files = [hf_hub_download(EXTRACTION_CHECKPOINT, name, revision=EXTRACTION_REVISION) for name in names]
    except Exception as error:  # the Hub client raises Hub, HTTP and OS exception types
        raise InputError(
            f"Some predictions are sentences, and the model that reduces them to short answers could not be "
            f"fetched from the Hugging Face Hub ({type(error).__name__}). With network access, run `hf "
            f"download {EXTRACTION_CHECKPOINT} {' '.join(names)} --revision {EXTRACTION_REVISION}`."
        ) from error
    return Path(files[0]).parent


class SentenceReducer:
    """The model is loaded at the first prompt whose output is not in `cache_file`."""

    def __init__(self, device: str = "auto", cache_file: Path = CACHE_FILE) -> None:
        self.device, self.cache_file = device, cache_file

    def __call__(self, questions: Sequence[str], sentences: Sequence[str]) -> list[str]:
        """Return each sentence's answer to its question: "yes", "no", a span of it, or "" if it has none."""
        inputs = [
            (question, _truncate_text(sentence))
            for question, sentence in zip(questions, sentences, strict=True)
        ]
        spans = self._complete_prompts(
            SPAN_PROMPT, [pair for pair in inputs if not _YES_NO_QUESTION_PATTERN.match(pair[0])]
        )
        # With `SPAN_PROMPT`, the model guesses yes or no even if the sentence says neither.
        verdicts = self._complete_prompts(
            YES_NO_PROMPT, [pair for pair in inputs if spans.get(pair, "yes").lower() in ("yes", "no")]
        )
        answers = {pair: validate_span(span, *pair) for pair, span in spans.items()}
        for (question, context), verdict in verdicts.items():
            answers[question, context] = (
                "" if _UNDECIDED_PATTERN.search(context.partition(". ")[0]) else verdict
            )
        return [answers[pair] for pair in inputs]

    def _complete_prompts(self, template: str, inputs: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """Return the model's output for each (question, context). The cache is updated after every batch."""
        if not inputs:
            return {}
        prompts = {
            pair: template.format(question=_truncate_text(pair[0]), context=pair[1]) for pair in inputs
        }
        self.cache_file.parent.mkdir(parents=True, exist_ok=True)
        with dbm.sqlite3.open(self.cache_file, "c", mode=0o600) as cache:
            if new_prompts := {prompt for prompt in prompts.values() if _hash_prompt(prompt) not in cache}:
                # Sorting by length minimizes padding.
                ordered_prompts = sorted(new_prompts, key=lambda prompt: (-len(prompt), prompt))
                outputs = self.generate_outputs(ordered_prompts, is_yes_no=template == YES_NO_PROMPT)
                progress = tqdm(outputs, "Reducing sentences", len(new_prompts), leave=False, disable=None)
                for prompt, output in zip(ordered_prompts, progress, strict=True):
                    cache[_hash_prompt(prompt)] = output
            return {pair: cache[_hash_prompt(prompt)].decode() for pair, prompt in prompts.items()}

    def generate_outputs(self, prompts: Sequence[str], is_yes_no: bool) -> Iterator[str]:
        """Yield each prompt's greedy completion, or if `is_yes_no`, its probable "yes" or "no", or ""."""
        tokenizer, model = self._tokenizer_and_model
        option_ids = [tokenizer(token).input_ids[0] for token in YES_NO_TOKENS]
        for batch in batched(prompts, BATCH_SIZE, strict=False):
            outputs = model.generate(
                **tokenizer(list(batch), padding=True, return_tensors="pt").to(model.device),
                max_new_tokens=1 if is_yes_no else MAX_ANSWER_TOKENS,
                do_sample=False,
                output_logits=is_yes_no,
                return_dict_in_generate=True,
            )
            if not is_yes_no:
                yield from tokenizer.batch_decode(outputs.sequences, skip_special_tokens=True)
                continue
            for yes, no, _ in outputs.logits[0][:, option_ids].softmax(1).tolist():
                yield "" if max(yes, no) < MIN_YES_NO_PROBABILITY else "yes" if yes > no else "no"

    @cached_property
    def _tokenizer_and_model(self) -> tuple[Any, Any]:
        directory = fetch_extraction_model()
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        from ..devices import select_device
        from ..modules.backbones import suppress_transformers_output

        with suppress_transformers_output():
            model = AutoModelForSeq2SeqLM.from_pretrained(directory, dtype="float32")
            tokenizer = AutoTokenizer.from_pretrained(directory, split_special_tokens=True)
        return tokenizer, model.to(select_device(self.device))


def validate_span(span: str, question: str, context: str) -> str:
    """Return `span` with the rest of its list, or "" unless `context` contains it and asserts it.

    The model would otherwise select one of several guesses, a negated one, or an answer of its own.
    """
    span = span.strip(" .")
    if not span or not (match := re.search(rf"(?<![\w-]){re.escape(span)}(?!\w)", context, re.IGNORECASE)):
        return ""
    prefix, suffix = context[: match.start()], context[match.end() :]
    clause = f"{_CLAUSE_END_PATTERN.split(prefix)[-1]} {_CLAUSE_END_PATTERN.split(suffix)[0]}"
    is_negated = _NEGATION_PATTERN.search(clause) and not _NEGATION_PATTERN.search(question)
    if is_negated or _PRECEDING_ITEM_PATTERN.search(prefix):
        return ""
    continuation = _CONTINUATION_PATTERN.match(suffix)
    answer = match[0] + (continuation[0] if continuation else "")
    return "" if " or " in clause and " or " not in answer else answer


def _truncate_text(text: str) -> str:
    text, half_length = " ".join(text.split()), MAX_CONTEXT_LENGTH // 2
    if len(text) <= MAX_CONTEXT_LENGTH:
        return text
    return f"{text[:half_length].rpartition(' ')[0]} ... {text[-half_length:].partition(' ')[2]}"


def _hash_prompt(prompt: str) -> bytes:
    key = (EXTRACTION_REVISION, MAX_ANSWER_TOKENS, MIN_YES_NO_PROBABILITY, prompt)
    return hashlib.sha256(repr(key).encode()).digest()
