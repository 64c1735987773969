"""Puts a stream of `response.*` events together as the response that it amounts to."""

from harmony.nesting import Json
from harmony.wire.merging import merge

_UNFINISHED = ("response.created", "response.in_progress", "response.queued")
# By the name of a call's events: the item's field that they add to.
_CALL_FIELDS = {"function_call_arguments": "arguments", "custom_tool_call_input": "input"}


def is_event(chunk: Json) -> bool:
    return str(chunk.get("type")).startswith("response.")


def add_event(response: Json, event: Json) -> None:
    if isinstance(event.get("response"), dict):
        _add_snapshot(response, event)
    elif isinstance(event.get("item"), dict):
        _add_item(response, event)
    elif event["type"].endswith(".delta"):
        merge(response, {"output": [{"index": event.get("output_index"), **_growth(event)}]})


def _add_snapshot(response: Json, event: Json) -> None:
    snapshot = {"object": "response", **event["response"]}
    if event["type"] in _UNFINISHED:
        # A keep-alive repeats the output so far, which the deltas have already given.
        snapshot |= {"status": "incomplete", "output": []}
    elif snapshot.get("output"):
        response.clear()
    merge(response, snapshot)


def _add_item(response: Json, event: Json) -> None:
    """An item comes when it begins, and again whole. The second replaces all before it."""
    place = {"index": event.get("output_index")}
    for earlier in response.get("output") or ():
        if isinstance(earlier, dict) and earlier.get("index") == place["index"]:
            earlier.clear()
            earlier.update(place)
    merge(response, {"output": [place | event["item"]]})


def _growth(event: Json) -> Json:
    """The part of an item that a delta adds."""
    name = event["type"].removeprefix("response.").removesuffix(".delta")
    text = event.get("delta")
    if name in _CALL_FIELDS:
        return {_CALL_FIELDS[name]: text}
    if "summary" in name:
        index = event.get("summary_index", 0)
        return {"summary": [{"index": index, "text": text, "type": "summary_text"}]}
    return {"content": [{"index": event.get("content_index", 0), "text": text}]}
