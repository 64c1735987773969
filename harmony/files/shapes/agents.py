"""The logs of agents: Codex's rollouts, and trajectories in Harbor's ATIF."""

from collections.abc import Mapping

from harmony.files.reading import Reading, ReadOptions, new_history, reading_of
from harmony.files.shapes.view import RowView
from harmony.wire.requests import known_fields
from harmony.wire.requests.answers import add_reply_text
from harmony.wire.requests.content import result_text, text_of
from harmony.wire.requests.history import History
from harmony.wire.requests.node import Node
from harmony.wire.requests.openai import add_item, call_id_of

_CODEX_LINES = ("session_meta", "response_item", "turn_context", "event_msg", "compacted")
_OLD_CODEX_HEADER = {"id", "timestamp", "instructions", "git"}
_ABOUT_A_STEP = known_fields.LABELS | {
    *("schema_version", "notes", "extra", "final_metrics", "version", "name", "model_name"),
    *("step_id", "metrics", "reasoning_effort", "is_copied_context", "trajectory_id"),
}


def is_codex_line(value: object) -> bool:
    if not isinstance(value, Mapping):
        return False
    is_old_header = {"id", "timestamp"} <= value.keys() <= _OLD_CODEX_HEADER
    has_payload = value.get("type") in _CODEX_LINES and "payload" in value
    return has_payload or is_old_header or "record_type" in value


def is_codex(row: RowView) -> bool:
    return bool(row.messages) and is_codex_line(row.messages[0])


def read_codex(row: RowView, options: ReadOptions) -> Reading:
    history = new_history(is_log=True)
    for line in row.required_messages().items():
        line.ignore(known_fields.LABELS | {"ordinal"})
        if line.get("payload"):
            _add_codex_line(line, history)
        else:
            _add_old_codex_line(line, history)
    # The log has the tools that a user added, but never Codex's own.
    return reading_of(history, options)._replace(knows_tools=False)


def _add_codex_line(line: Node, history: History) -> None:
    kind = line.get("type").text()
    payload = line.get("payload")
    if kind == "response_item":
        add_item(payload, history)
    elif kind in _CODEX_LINES:
        payload.take()  # Its text is what the user was shown, which the items hold too.
    if kind == "session_meta":
        history.add_instructions(text_of(payload.first("base_instructions", "instructions")))
        history.declared.add_tools(payload.get("dynamic_tools"))
    elif kind == "turn_context":
        history.declared.set_effort(payload.get("effort"))
    elif kind == "compacted":
        problem = "Codex put a summary in the place of the history here. The history is kept."
        history.declared.warn(line, problem)


def _add_old_codex_line(line: Node, history: History) -> None:
    """Before the autumn of 2025, a line was a header or the item itself."""
    if is_codex_line(line.value):
        history.add_instructions(text_of(line.get("instructions")))
        line.take()
    else:
        add_item(line, history)


def is_atif(row: RowView) -> bool:
    is_named = str(row.fields.get("schema_version")).startswith("ATIF")
    return is_named and isinstance(row.fields.get("steps"), list)


def read_atif(row: RowView, options: ReadOptions) -> Reading:
    history = new_history(is_log=True)
    agent = row.node.ignore(_ABOUT_A_STEP).get("agent").ignore(_ABOUT_A_STEP)
    history.declared.add_tools(agent.get("tool_definitions"))
    for step in row.node.get("steps").items():
        with history.marked_as(step.ignore(_ABOUT_A_STEP)):
            _add_step_text(step, history)
            _add_step_calls(step, history)
    return reading_of(history, options)


def _add_step_text(step: Node, history: History) -> None:
    source = step.get("source")
    text = result_text(step.get("message"), history.declared)
    if source.text() == "system":
        history.add_instructions(text)
    elif source.text() == "user":
        history.add_user(text)
    elif source.text() == "agent":
        history.add_reasoning(text_of(step.get("reasoning_content")))
        if text:
            add_reply_text(text, step.get("message"), history)
    else:
        raise source.error(f'"{source.text()}" is no source. Use system, user or agent.')


def _add_step_calls(step: Node, history: History) -> None:
    calls = list(step.get("tool_calls").items())
    for call in calls:
        function = Node({"name": call.get("function_name").text()}, call.path)
        call_id = call_id_of(call.get("tool_call_id"))
        history.add_call(function, call_id, arguments=call.get("arguments"))
    for position, result in enumerate(step.get("observation").get("results").items()):
        text = result_text(result.get("content"), history.declared)
        call_id = call_id_of(result.get("source_call_id"))
        if call_id or position < len(calls):
            history.add_result(result, call_id, None, text)
        else:  # An agent without tools gets what it observes as the user's turn.
            history.add_user(text)
