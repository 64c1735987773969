"""Saved streams, of server-sent events or of JSON Lines, put together as whole replies."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from harmony.files.records import Record, record_of, value_or_none
from harmony.files.replies import is_reply
from harmony.openai.request import REASONING_FIELDS

Json = dict[str, Any]

# `curl -i` puts the headers first, and some servers open with comments.
EVENT_STREAM = re.compile(
    r"\s*(?:HTTP/[^\n]*\n(?:\S[^\n]*\n)*\s*)?(?:(?::|id:|retry:)[^\n]*\n\s*)*(?:data|event):"
)

_GROWING = ("text", "content", "refusal", "arguments", "input", "response", *REASONING_FIELDS)


def is_chunk(value: object) -> bool:
    """A line of a stream that was saved as JSON Lines, as Ollama sends it."""
    if not isinstance(value, Mapping):
        return False
    kind = str(value.get("type"))
    is_event = kind.startswith(("response.", "content_block_", "message_")) or kind == "ping"
    is_chat = value.get("object") == "chat.completion.chunk"
    return is_event or is_chat or (value.get("done") is False and is_reply(value))


def stream_records(text: str) -> Iterator[Record]:
    """The replies in a saved stream of server-sent events, each as if it had come whole."""
    chunks: list[Json] = []
    first_line = 1
    for line, data in _events(text):
        chunk = value_or_none(data)
        if isinstance(chunk, dict):
            if chunks and starts_another(chunks[-1], chunk):
                yield record_of(merge_chunks(chunks), first_line)
                chunks = []
            first_line = first_line if chunks else line
            chunks.append(chunk)
        elif data.strip() != "[DONE]":
            yield Record(data, line)  # To be refused, with its place.
        elif chunks:
            yield record_of(merge_chunks(chunks), first_line)
            chunks = []
    if chunks:
        yield record_of(merge_chunks(chunks), first_line)


def starts_another(last: Json, chunk: Json) -> bool:
    opens = chunk.get("type") in ("response.created", "message_start")
    has_ended = last.get("done") is True or last.get("stop") is True
    # Some servers give each chunk an id of its own, so a new id alone says nothing.
    has_new_id = last.get("id") != chunk.get("id") and bool(chunk.get("choices"))
    return opens or has_ended or (has_new_id and _ends_its_choices(last))


def _ends_its_choices(chunk: Json) -> bool:
    choices = chunk.get("choices")
    if not (isinstance(choices, list) and choices):
        return bool(chunk.get("usage"))  # Azure's first chunk has no choices either.
    return all(isinstance(choice, dict) and choice.get("finish_reason") for choice in choices)


def merge_chunks(chunks: Iterable[Json]) -> Json:
    reply: Json = {}
    for chunk in chunks:
        kind = str(chunk.get("type"))
        if kind.startswith("response."):
            _merge(reply, _as_part_of_a_response(chunk, kind, reply))
        elif kind.startswith(("message_", "content_block_")) or kind == "ping":
            _merge(reply, _as_part_of_a_message(chunk))
        else:
            _merge(reply, chunk)
    joined: Json = _joined(reply)
    for block in joined["content"] if isinstance(joined.get("content"), list) else ():
        if isinstance(block, dict) and block.get("partial_json"):
            block["input"] = block.pop("partial_json")
    choices = joined.get("choices")
    if isinstance(choices, list) and all(isinstance(choice, dict) for choice in choices):
        choices.sort(key=lambda choice: str(choice["index"]).zfill(9))
        for choice in choices:
            choice.setdefault("finish_reason", "incomplete")  # The stream was cut.
    return joined


def _events(text: str) -> Iterator[tuple[int, str]]:
    """Each event's data. It may run over several lines, and people drop the blank one after it."""
    data: list[str] = []
    first_line = 1
    for number, line in enumerate([*re.split(r"\r\n?|\n", text), ""], 1):
        field, _, value = (part.strip() for part in line.partition(":"))
        is_next = field == "data" and value.startswith(("{", "[DONE]"))
        if data and (not line.strip() or (is_next and data[-1].endswith(("}", "[DONE]")))):
            yield first_line, "\n".join(data)
            data = []
        if field == "data" and value:
            first_line = first_line if data else number
            data.append(value)


def _as_part_of_a_response(event: Json, kind: str, so_far: Json) -> Json:
    """An event of Responses, as the part of the reply that it adds."""
    if isinstance(response := event.get("response"), dict):
        has_ended = kind not in ("response.created", "response.in_progress", "response.queued")
        if has_ended and response.get("output"):
            so_far.clear()
        return {"object": "response", **response} | ({} if has_ended else {"status": "incomplete"})
    place = {"index": event.get("output_index")}
    if isinstance(item := event.get("item"), dict):
        for earlier in so_far.get("output") or ():
            if isinstance(earlier, dict) and earlier.get("index") == place["index"]:
                earlier.clear()
                earlier.update(place)
        return {"output": [place | item]}
    field = {"function_call_arguments": "arguments", "custom_tool_call_input": "input"}
    name = kind.removeprefix("response.").removesuffix(".delta")
    if not kind.endswith(".delta"):
        return {}
    if name in field:
        return {"output": [place | {field[name]: event.get("delta")}]}
    key = "summary" if "summary" in name else "content"
    part = {"index": event.get(f"{key}_index", 0), "text": event.get("delta")}
    return {
        "output": [place | {key: [part | ({"type": "summary_text"} if key == "summary" else {})]}]
    }


def _as_part_of_a_message(event: Json) -> Json:
    """An event of Anthropic's Messages, as the part of the reply that it adds."""
    message, block, delta = (event.get(key) for key in ("message", "content_block", "delta"))
    if isinstance(message, dict):
        return {**message, "type": "message", "stop_reason": "incomplete"}
    if isinstance(block, dict):
        return {"content": [{"index": event.get("index"), **block}]}
    if not isinstance(delta, dict) or "index" not in event:
        return delta if isinstance(delta, dict) else {}
    return {"content": [{**delta, "index": event["index"], "type": None}]}


class _Pieces(list[str]):
    """Text that is still growing."""


def _merge(whole: Json, part: Json) -> None:
    """Text grows, items of a list merge by their `index`, and any other value replaces the last."""
    for key, value in part.items():
        known = whole.get(key)
        if value is None or (value == "" and key in whole):
            continue
        if isinstance(value, str) and key in (*_GROWING, "partial_json"):
            whole[key] = known if isinstance(known, _Pieces) else _Pieces()
            whole[key].append(value)
        elif isinstance(value, dict):
            whole[key] = known if isinstance(known, dict) else {}
            _merge(whole[key], value)
        elif isinstance(value, list):
            whole[key] = known if type(known) is list else []
            _merge_items(whole[key], value, key)
        else:
            whole[key] = value


def _merge_items(whole: list[Any], items: list[Any], key: str) -> None:
    for item in items:
        if not isinstance(item, dict):
            whole.append(item)
            continue
        index = item.get("index")
        if type(index) is not int:
            index = 0 if key == "choices" else None
        same = (k for k in reversed(whole) if isinstance(k, dict) and k.get("index") == index)
        known = None if index is None else next(same, None)
        # Some servers give every call the index 0.
        if known is None or (
            key == "tool_calls" and item.get("id") and known.get("id") not in (None, item["id"])
        ):
            whole.append(known := {"index": index})
        _merge(known, {**item, "index": index})


def _joined(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    if isinstance(value, list):
        return [_joined(item) for item in value]
    return {key: _joined(item) for key, item in value.items()} if isinstance(value, dict) else value
