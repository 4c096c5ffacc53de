"""Split a checkpoint's chat template into a prefix that holds the image, and the text around a question.

Every image has one size, so the prefix has the same token ids for all of them.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

from PIL import Image

from ...data.batching.packing import TokenIds, tokenize_texts
from ...errors import InputError

QUESTION_PLACEHOLDER, ANSWER_PLACEHOLDER = "Qqq", "Aaa"


def render_chat(processor: Any, question: str, answer: str | None = None) -> str:
    """Return the conversation about one image. Without `answer`, it ends with the generation prompt."""
    messages = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}]
    if answer is not None:
        messages.append({"role": "assistant", "content": [{"type": "text", "text": answer}]})
    return processor.apply_chat_template(messages, add_generation_prompt=answer is None)


def process_prompt(processor: Any, image: Image.Image, question: str) -> Any:
    """Return the inputs of the checkpoint's own forward pass."""
    text, bos_token = render_chat(processor, question), processor.tokenizer.bos_token
    has_bos_token = bool(bos_token) and text.startswith(bos_token)
    return processor(text=[text], images=[[image]], add_special_tokens=not has_bos_token, return_tensors="pt")


class ChatTemplate:
    """Tokenize prompts and answers as the checkpoint's processor would, without the shared prefix.

    Attributes:
        inputs: The processor's output for a blank image and a placeholder question.
        prefix_ids: The tokens up to the last special one before the question.
        image_span: The positions of the image tokens in `prefix_ids`.
        eos_token_id: The token that ends the assistant's turn.
    """

    def __init__(self, processor: Any, size: int, image_token_id: int) -> None:
        self.tokenizer = tokenizer = processor.tokenizer
        image = Image.new("RGB", (size, size))
        self.inputs = process_prompt(processor, image, QUESTION_PLACEHOLDER)
        ids, other_ids = (
            x["input_ids"][0].tolist() for x in (self.inputs, process_prompt(processor, image, "?"))
        )
        control_tokens = {
            index: token.content
            for index, token in tokenizer.added_tokens_decoder.items()
            if token.special or re.fullmatch(r"<.+>", token.content)
        }
        self.control_pattern = re.compile("|".join(map(re.escape, control_tokens.values())))
        common_ids = ids[: next(i for i, token_id in enumerate(ids) if token_id != other_ids[i])]
        start, count = ids.index(image_token_id), ids.count(image_token_id)
        self.image_span = slice(start, start + count)
        if common_ids[self.image_span] != [image_token_id] * count or math.isqrt(count) ** 2 != count:
            raise InputError(
                "its chat template does not put one square grid of image tokens before the text."
            )
        # A special token ends the prefix, because no tokenizer merges it with the following text.
        anchor = max(index for index, token_id in enumerate(common_ids) if token_id in control_tokens)
        self.prefix_ids: TokenIds = ids[: anchor + 1]
        text = tokenizer.decode(ids[anchor:], clean_up_tokenization_spaces=False)
        self.before_question, self.after_question = text.split(QUESTION_PLACEHOLDER)

        prompt = render_chat(processor, QUESTION_PLACEHOLDER)
        turn = render_chat(processor, QUESTION_PLACEHOLDER, ANSWER_PLACEHOLDER)
        if not turn.startswith(prompt) or self.tokenize_prompts([QUESTION_PLACEHOLDER]) != [
            ids[anchor + 1 :]
        ]:
            raise InputError("its chat template does not continue the prompt with the assistant's answer.")
        self.before_answer, after_answer = turn.removeprefix(prompt).split(ANSWER_PLACEHOLDER)
        closing_ids = filter(control_tokens.get, tokenize_texts(tokenizer, [after_answer])[0])
        self.eos_token_id: int = next(closing_ids, tokenizer.eos_token_id)

    def tokenize_prompts(self, questions: Sequence[str]) -> list[TokenIds]:
        texts = [self.before_question + self._escape_text(text) + self.after_question for text in questions]
        return [ids[1:] for ids in tokenize_texts(self.tokenizer, texts)]

    def tokenize_answers(self, answers: Sequence[str], max_length: int) -> list[TokenIds]:
        """Return each answer's tokens in the context of the prompt, with the EOS token if it fits."""
        texts = [self.after_question + self.before_answer + self._escape_text(text) for text in answers]
        context, *rows = tokenize_texts(self.tokenizer, [self.after_question, *texts])
        return [[*ids[len(context) :], self.eos_token_id][:max_length] for ids in rows]

    def _escape_text(self, text: str) -> str:
        """Break each control token, so that "<image>" in a question is ordinary text."""
        return self.control_pattern.sub(lambda match: f"{match[0][0]} {match[0][1:]}", text)
