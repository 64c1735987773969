"""The text in a message's `content`, which is a string, one part or a list of parts."""

from collections.abc import Mapping
from typing import NamedTuple

from harmony.wire.requests import known_fields
from harmony.wire.requests.declarations import Declarations
from harmony.wire.requests.history import json_text
from harmony.wire.requests.node import Node

TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
REASONING_PARTS = ("thinking", "reasoning", "reasoning_text", "summary_text")
ANY_TEXT_PARTS = TEXT_PARTS + REASONING_PARTS

_MEDIA_PARTS = (
    *("image", "image_url", "input_image", "input_audio", "audio_url"),
    *("file", "input_file", "document"),
)


class ContentPart(NamedTuple):
    kind: str
    text: str


def text_of(content: Node, allowed: tuple[str, ...] = TEXT_PARTS) -> str:
    """The parts' texts, joined. A part whose type is not `allowed` is an error."""
    return "".join(part.text for part in parts_of(content, allowed))


def parts_of(
    content: Node, allowed: tuple[str, ...], leave_out_in: Declarations | None = None
) -> list[ContentPart]:
    """A part whose type is not `allowed` is an error, unless `leave_out_in` is given. Then it gets
    a warning there, and a note to the model takes its place."""
    if not content:
        return []
    nodes = content.items() if isinstance(content.value, list | tuple) else [content]
    return [_read_part(node, allowed, leave_out_in) for node in nodes]


def user_text(content: Node, declared: Declarations, may_leave_out: bool) -> str:
    if not content:
        return content.text()  # It raises, and says that the content is missing.
    parts = parts_of(content, TEXT_PARTS, declared if may_leave_out else None)
    return "".join(part.text for part in parts)


def result_text(result: Node, declared: Declarations, separator: str = "\n") -> str:
    """A tool's result, which may be parts or any JSON.

    Each part is a value of its own, as in MCP, so "417" and "583" must not become "417583".
    """
    if not _is_list_of_parts(result.value):
        return json_text(result) if result else ""
    # An agent cannot take a result back, so the model is told what it is missing.
    parts = parts_of(result, TEXT_PARTS, declared if declared.is_lenient else None)
    return separator.join(part.text for part in parts)


def summary_text(summary: Node) -> str:
    """A summary of reasoning, each of whose parts is a paragraph."""
    return "\n\n".join(part.text for part in parts_of(summary, ANY_TEXT_PARTS))


def left_out(part: Node, kind: str, declared: Declarations) -> str:
    """Warn that a part which is not text is left out. Returns the note that takes its place."""
    part.take()
    declared.warn(part, f'the "{kind}" here is left out.')
    return f"[{kind} left out: you can read only text]"


def _is_list_of_parts(value: object) -> bool:
    if not isinstance(value, list):
        return False
    kinds = (item.get("type") for item in value if isinstance(item, Mapping))
    return any(kind in TEXT_PARTS or kind in _MEDIA_PARTS for kind in kinds)


def _read_part(
    part: Node, allowed: tuple[str, ...], leave_out_in: Declarations | None
) -> ContentPart:
    if not isinstance(part.value, Mapping):
        return ContentPart("text", part.text())
    kind = part.get("type").optional_text() or "text"
    if kind not in allowed:
        if leave_out_in:
            return ContentPart("text", left_out(part, kind, leave_out_in))
        raise part.error(
            f'Harmony holds only text here, not a part of type "{kind}". '
            "Remove it, or describe it in words."
        )
    part.ignore(known_fields.PART)
    if kind in REASONING_PARTS:
        return ContentPart(kind, _reasoning_in(part, kind))
    return ContentPart(kind, part.first(kind, "text").text())


def _reasoning_in(part: Node, kind: str) -> str:
    part.ignore(("summary", "redacted"))
    text = part.first(kind, "text")
    if part.get("redacted").value is True:  # inspect-ai then holds ciphertext in the text's place.
        text.take()
        return summary_text(part.get("summary"))
    if not text.value and part.get("summary"):  # Databricks sends gpt-oss's reasoning so.
        return summary_text(part.get("summary"))
    if isinstance(text.value, list):  # Mistral nests the parts of its thinking.
        return text_of(text)
    return text.text()
