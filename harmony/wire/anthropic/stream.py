"""Puts a stream of Anthropic's events together as the message that it amounts to."""

from harmony.nesting import Json
from harmony.wire.merging import merge


def is_event(chunk: Json) -> bool:
    kind = str(chunk.get("type"))
    return kind.startswith(("message_", "content_block_")) or kind == "ping"


def add_event(message: Json, event: Json) -> None:
    opening = event.get("message")
    block = event.get("content_block")
    delta = event.get("delta")
    if isinstance(opening, dict):
        # The real reason replaces this one, unless the stream is cut.
        merge(message, {**opening, "type": "message", "stop_reason": "incomplete"})
    elif isinstance(block, dict):
        merge(message, {"content": [{"index": event.get("index"), **block}]})
    elif isinstance(delta, dict) and "index" in event:
        # A delta's type is not its block's.
        merge(message, {"content": [{**delta, "index": event["index"], "type": None}]})
    elif isinstance(delta, dict):
        merge(message, delta)


def complete(message: Json) -> None:
    """A call's input is streamed as JSON text, under another name."""
    blocks = message.get("content")
    for block in blocks if isinstance(blocks, list) else ():
        if isinstance(block, dict) and block.get("partial_json"):
            block["input"] = block.pop("partial_json")
