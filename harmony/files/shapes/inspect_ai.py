"""The samples in a log of inspect-ai. Its messages are OpenAI's, but for calls and results."""

from collections.abc import Iterator, Mapping
from typing import Any

from harmony.errors import InputError
from harmony.files.reading import Reading, ReadOptions, new_history, reading_of
from harmony.files.records import at_path
from harmony.files.shapes.view import RowView
from harmony.wire.requests import known_fields, marks
from harmony.wire.requests.anthropic import as_failure
from harmony.wire.requests.content import result_text
from harmony.wire.requests.history import History
from harmony.wire.requests.node import Node
from harmony.wire.requests.openai import add_item, call_id_of

# "Incorrect" and "no answer", and the numbers that scorers give for those.
_FAILING_SCORES = ("I", "N", 0)


def samples_in(log: object) -> list[Any] | None:
    """The samples, if this is a whole log."""
    if not isinstance(log, Mapping) or not isinstance(log.get("eval"), Mapping):
        return None
    samples = log.get("samples")
    return samples if isinstance(samples, list) else None


def is_sample(row: RowView) -> bool:
    return row.keys >= {"epoch", "messages", "target"} and row.has("output", "events")


def read_sample(row: RowView, options: ReadOptions) -> Reading:
    history = new_history(is_log=True)
    sample = row.node
    # The rest of a sample repeats its messages, or tells how it was run and scored.
    sample.ignore([key for key in row.fields if key != "messages"])
    _declare_settings(sample, history)
    for message in row.required_messages().items():
        _add_message(message, history)
    reading = reading_of(history, options).with_objections(_failures(sample))
    choices = at_path(row.fields, "output", "choices")
    if isinstance(choices, list) and choices and _was_cut(choices[0]):
        return reading.with_last_message_cut()
    return reading


def _declare_settings(sample: Node, history: History) -> None:
    """Only the events of the model's calls hold the tools and the effort. The last one counts."""
    events = sample.mapping().get("events")
    if not isinstance(events, list):
        return
    # A grader's call is a model event too, but under a role or after the first score.
    own_events = []
    for event in events:
        if at_path(event, "event") == "span_begin" and at_path(event, "type") == "scorers":
            break
        if at_path(event, "event") == "model" and not event.get("role"):
            own_events.append(event)
    if own_events:
        event = Node(own_events[-1], "events")
        history.declared.add_tools(event.get("tools"))
        history.declared.set_effort(event.get("config").get("reasoning_effort"))


def _add_message(message: Node, history: History) -> None:
    fields = message.ignore(known_fields.MESSAGE).mapping()
    if fields.get("role") == "tool":
        _add_result(message, history)
        return
    calls = list(message.get("tool_calls").items())
    if calls:
        message.value = {**fields, "tool_calls": None}
    if not calls or fields.get("content"):
        add_item(message, history)
    for call in calls:
        function = Node({"name": call.get("function").text()}, call.path)
        call.ignore((*known_fields.CALL, "view", "parse_error"))
        history.add_call(function, call_id_of(call.get("id")), arguments=call.get("arguments"))


def _add_result(message: Node, history: History) -> None:
    message.ignore(("role", "function"))
    text = result_text(message.get("content"), history.declared)
    error = message.get("error").ignore(("type",))
    if error:
        text = as_failure("\n".join(filter(None, [error.get("message").text(), text])))
    history.add_result(message, call_id_of(message.get("tool_call_id")), None, text)


def _was_cut(choice: object) -> bool:
    """inspect-ai writes "unknown" where a provider gives no reason."""
    if not isinstance(choice, Mapping) or choice.get("stop_reason") == "unknown":
        return False
    return marks.was_cut(choice)


def _failures(sample: Node) -> Iterator[InputError]:
    """The signs that a sample is no example to learn from."""
    fields = sample.mapping()
    for key in ("error", "limit", "invalidation"):
        if fields.get(key):
            yield sample.get(key).error("the sample did not end well, so it is not taught.")
    scores = fields.get("scores")
    for name, score in scores.items() if isinstance(scores, Mapping) else ():
        if at_path(score, "value") in _FAILING_SCORES:
            yield sample.get("scores").error(f'"{name}" failed the sample, so it is not taught.')
