"""Read the turns and images of a conversation, in LLaVA's or OpenAI's message layout."""

from collections.abc import Iterator
from typing import Any

from ..tables.table_io import Row

CONVERSATION_COLUMNS = ("conversations", "messages")
ROLES = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "assistant", "model"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
}
TEXT_PART_TYPES = ("text", "input_text", "output_text")
IMAGE_PART_TYPES = ("image", "image_url", "input_image")
IMAGE_PART_KEYS = ("image", "image_url", "url", "path")


def read_turns(row: Row) -> list[tuple[str, str | None]]:
    """Return the text of each user message in the `question` cell, with the assistant's reply."""
    turns: list[tuple[str, str | None]] = []
    for role, parts in _iter_messages(row, "question"):
        text = "\n".join(
            row.convert_to_text(part.get("text"), "question")
            for part in parts
            if part["type"] in TEXT_PART_TYPES
        ).strip()
        if role == "user":
            turns.append((text, None))
        elif role == "assistant" and turns and turns[-1][1] is None:
            turns[-1] = (turns[-1][0], text)
        elif role != "system":
            raise row.create_error(
                f'"{row.get_column_name("question")}" is not a conversation. Use alternating messages: '
                '[{"from": "human", "value": ...}, {"from": "gpt", "value": ...}].'
            )
    if not turns:
        raise row.create_empty_cell_error("question")
    return turns


def list_part_images(row: Row, column: str) -> list[Any]:
    """Return the distinct values of the image parts of the conversation in `column`."""
    images = []
    for _, parts in _iter_messages(row, column):
        for part in parts:
            # A part without a value is a placeholder for the image in another column.
            image = next(filter(None, map(part.get, IMAGE_PART_KEYS)), None)
            if part["type"] in IMAGE_PART_TYPES and image and image not in images:
                images.append(image)
    return images


def _iter_messages(row: Row, column: str) -> Iterator[tuple[str | None, list[dict[str, Any]]]]:
    """Yield each message's role and content parts. Content that is a string is one text part."""
    for message in row.get_collection(column):
        fields = message if isinstance(message, dict) else {}
        content = fields.get("value", fields.get("content"))
        parts = [
            part | {"type": _normalize_label(part.get("type"))}
            if isinstance(part, dict)
            else {"type": "text", "text": part}
            for part in (content if isinstance(content, list) else [content])
        ]
        if any(part["type"] not in (*TEXT_PART_TYPES, *IMAGE_PART_TYPES) for part in parts):
            raise row.create_error(
                f'"{row.get_column_name(column)}" has a content part whose "type" is not text, image or '
                "image_url. Set its type, or remove it."
            )
        yield ROLES.get(_normalize_label(fields.get("from", fields.get("role")))), parts


def _normalize_label(value: Any) -> str:
    return str(value).strip().lower()
