"""The logs of agents: Codex's rollouts, and trajectories in Harbor's ATIF."""

from collections.abc import Mapping

from harmony.files.reading import Reading, ReadOptions, read_with
from harmony.wire.requests import known_fields
from harmony.wire.requests.history import History
from harmony.wire.requests.node import Node
from harmony.wire.requests.openai import (
    add_item,
    call_id_of,
    result_text,
    split_think_tags,
    text_of,
)

_CODEX_LINES = ("session_meta", "response_item", "turn_context", "event_msg", "compacted")
_ABOUT_A_STEP = known_fields.LABELS | {
    *("schema_version", "notes", "extra", "final_metrics", "version", "name", "model_name"),
    *("step_id", "metrics", "reasoning_effort", "is_copied_context", "trajectory_id"),
}


def is_codex_line(value: object) -> bool:
    if not isinstance(value, Mapping):
        return False
    is_old_header = (
        {"id", "timestamp"} <= value.keys() <= {"id", "timestamp", "instructions", "git"}
    )
    has_payload = value.get("type") in _CODEX_LINES and "payload" in value
    return has_payload or is_old_header or "record_type" in value


def read_codex(lines: Node, options: ReadOptions) -> Reading:
    def fill(history: History) -> None:
        for line in lines.items():
            _add_codex_line(line, history)

    return read_with(fill, options, is_log=True)


def _add_codex_line(line: Node, history: History) -> None:
    fields, payload = line.ignore(known_fields.LABELS | {"ordinal"}).mapping(), line.get("payload")
    if not payload:  # Before the autumn of 2025, a line was the item itself.
        if is_codex_line(fields):
            history.instruct(text_of(line.get("instructions")))
            line.take()
        else:
            _add_codex_item(line, history)
        return
    kind = line.get("type").text()
    if kind == "response_item":
        _add_codex_item(payload, history)
    elif kind in _CODEX_LINES:
        payload.take()  # Its text is what the user was shown, which the items hold too.
    if kind == "session_meta":
        instructions = payload.first("base_instructions", "instructions")
        history.instruct(text_of(instructions))
        history.declared.add_tools(payload.get("dynamic_tools"))
    elif kind == "turn_context":
        history.declared.set_effort(payload.get("effort"))
    elif kind == "compacted":
        problem = "Codex put a summary in the place of the history here. The history is kept."
        history.declared.warnings.append(line.warning(problem))


def _add_codex_item(item: Node, history: History) -> None:
    kind = item.get("type").value
    if kind == "local_shell_call":
        function = Node({"name": "local_shell"}, item.ignore(known_fields.CALL).path)
        history.call(
            function, call_id_of(item.first("call_id", "id")), arguments=item.get("action")
        )
    elif kind == "ghost_snapshot":  # A commit for undo, which the model never sees.
        item.take()
    else:
        add_item(item, history)


def is_atif(row: Mapping[str, object]) -> bool:
    return str(row.get("schema_version")).startswith("ATIF") and isinstance(row.get("steps"), list)


def read_atif(row: Node, options: ReadOptions) -> Reading:
    def fill(history: History) -> None:
        agent = row.ignore(_ABOUT_A_STEP).get("agent").ignore(_ABOUT_A_STEP)
        history.declared.add_tools(agent.get("tool_definitions"))
        for step in row.get("steps").items():
            _add_step(step.ignore(_ABOUT_A_STEP), history)

    return read_with(fill, options, is_log=True)


def _add_step(step: Node, history: History) -> None:
    source, text = step.get("source"), result_text(step.get("message"), history.declared)
    if source.text() == "system":
        history.instruct(text)
    elif source.text() == "user":
        history.ask(text, None)
    elif source.text() == "agent":
        thought, text = split_think_tags(text)
        history.reason(text_of(step.get("reasoning_content")))
        history.reason(thought)
        if text:
            history.answer(text)
    else:
        raise source.error(f'"{source.text()}" is no source. Use system, user or agent.')
    calls = list(step.get("tool_calls").items())
    for call in calls:
        function = Node({"name": call.get("function_name").text()}, call.path)
        history.call(
            function, call_id_of(call.get("tool_call_id")), arguments=call.get("arguments")
        )
    for at, result in enumerate(step.get("observation").get("results").items()):
        text = result_text(result.get("content"), history.declared)
        call_id = call_id_of(result.get("source_call_id"))
        if call_id or at < len(calls):
            history.result(result, call_id, None, text)
        else:  # An agent without tools gets what it observes as the user's turn.
            history.ask(text, None)
