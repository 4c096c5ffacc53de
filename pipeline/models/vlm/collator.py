"""Build the vision-language model's batches, and perturb the facts of training rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from ...data.answers import normalize_answer
from ...data.batching.batches import QuestionBatch, QuestionSamples
from ...data.batching.collators import QuestionCollator
from ...data.batching.packing import PackedSequences, pack_for_generation, pack_for_scoring
from ...data.facts import Fact, prepend_facts
from .config import VLMModelConfig
from .template import ChatTemplate

# The fractions of the training rows with facts that get none, random ones, or a counterfactual answer.
EMPTY_FRACTION, RANDOM_FRACTION, COUNTERFACTUAL_FRACTION = 0.05, 0.05, 0.5


@dataclass(frozen=True, kw_only=True)
class VLMBatch(QuestionBatch):
    sequences: PackedSequences


class VLMCollator(QuestionCollator):
    def __init__(self, config: VLMModelConfig, template: ChatTemplate) -> None:
        super().__init__(None, [template.tokenizer])
        self.config, self.template = config, template

    def __call__(self, samples: QuestionSamples) -> VLMBatch:
        config, answers, texts = self.config, list(samples.answers), []
        for index, question in enumerate(samples.questions):
            facts = samples.facts[index] if samples.facts else []
            if config.facts == "shuffled":
                facts = sample_facts(config.fact_pool, len(facts), Random(repr((question, facts))))
            elif facts and samples.seed is not None:
                rng = Random(f"{samples.seed} {index}")
                facts, answers[index] = perturb_facts(facts, answers[index], config.fact_pool, rng)
            texts.append(prepend_facts(facts, f"{question} {config.instruction}".strip()))
        prompts = self.template.tokenize_prompts(texts)
        prefix_lengths = [len(self.template.prefix_ids)] * (max(samples.image_indices) + 1)
        if answers:
            targets = self.template.tokenize_answers(answers, config.answer_tokens)
            sequences = pack_for_scoring(prefix_lengths, samples.image_indices, prompts, targets, row_count=1)
        else:
            sequences = pack_for_generation(prefix_lengths, samples.image_indices, prompts)
        return VLMBatch(**self.collate_common_fields(samples), sequences=sequences)


def sample_facts(pool: Sequence[Fact], count: int, rng: Random) -> list[Fact]:
    return rng.sample(pool, min(count, len(pool)))


def perturb_facts(
    facts: list[Fact], answer: str, pool: Sequence[Fact], rng: Random
) -> tuple[list[Fact], str]:
    """Return the facts and the target of a training row.

    A model that can memorize the answers ignores its prompt. Replacing an answer in both the facts and the
    target makes reading necessary, and rows with no or random facts keep it able to answer without them.
    """
    draw, target = rng.random(), normalize_answer(answer)
    if draw < EMPTY_FRACTION:
        return [], answer
    if draw < EMPTY_FRACTION + RANDOM_FRACTION:
        return sample_facts(pool, len(facts), rng), answer
    for field in ("tail", "head"):
        is_answer = [normalize_answer(getattr(fact, field)) == target for fact in facts]
        if pool and any(is_answer) and draw > 1 - COUNTERFACTUAL_FRACTION:
            text = getattr(rng.choice(pool), field)
            pairs = zip(facts, is_answer, strict=True)
            return [
                fact._replace(**{field: text}) if is_replaced else fact for fact, is_replaced in pairs
            ], text
    return facts, answer
