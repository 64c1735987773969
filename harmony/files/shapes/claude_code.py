"""The sessions that Claude Code keeps in `~/.claude/projects`.

Each line names the one before it, so a session is a tree: when a user goes back and asks something
else, the abandoned branch stays in the file.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from harmony.files.reading import Reading, ReadOptions, new_history, reading_of
from harmony.files.shapes.view import RowView, parts_in
from harmony.wire.requests.anthropic import add_message
from harmony.wire.requests.history import History
from harmony.wire.requests.node import Node

Line = Mapping[str, Any]

_ABOUT_A_MESSAGE = (
    *("type", "usage", "stop_sequence", "stop_details", "container", "context_management"),
    "diagnostics",
)


def is_line(value: object) -> bool:
    """Whether it is a line of a session: a message, or one of many kinds of bookkeeping."""
    if not isinstance(value, Mapping) or "type" not in value or "role" in value:
        return False
    if value["type"] in ("user", "assistant"):
        return "message" in value and ("parentUuid" in value or "sessionId" in value)
    has_own_key = any(key in value for key in ("sessionId", "leafUuid", "isSnapshotUpdate"))
    return has_own_key and "messages" not in value


def is_in_the_tree(line: Line) -> bool:
    """Titles, queued input and backups of files are not."""
    return "uuid" in line or "message" in line


def thread_of(line: Line) -> tuple[str, ...]:
    """What the lines of one conversation share. Older releases keep subagents in the same file."""
    agent = str(line.get("agentId")) if line.get("isSidechain") else ""
    return str(line.get("sessionId")), agent


def is_session(row: RowView) -> bool:
    return bool(row.messages) and is_line(row.messages[0])


def read_session(row: RowView, options: ReadOptions) -> Reading:
    history = new_history(is_log=True)
    lines = list(row.required_messages().items())
    abandoned = _abandoned_ids([line.mapping() for line in lines])
    seen: set[str] = set()
    for line in lines:
        line_id = line.get("uuid").optional_text()
        if line_id in seen:  # A resumed session repeats its history.
            line.take()
        elif line_id in abandoned:
            line.take()
            history.declared.warn(line, "the user went back to before this, so it is left out.")
        else:
            _add_line(line, history)
        if line_id:
            seen.add(line_id)
    return reading_of(history, options)


def _add_line(line: Node, history: History) -> None:
    fields = line.mapping()
    kind = fields.get("type")
    if fields.get("isCompactSummary"):
        line.take()
        problem = "Claude Code put a summary in the place of the history here. The history is kept."
        history.declared.warn(line, problem)
    elif kind in ("user", "assistant") and not _is_made_up(fields):
        # All else on the line is about the session, or repeats a result for the screen.
        line.ignore([key for key in fields if key != "message"])
        add_message(line.get("message").ignore(_ABOUT_A_MESSAGE), history)
    elif kind == "attachment":
        line.take()
        history.declared.warn(
            line, "Claude Code words its attachments itself, so this is left out."
        )
    else:
        line.take()


def _is_made_up(line: Line) -> bool:
    """Claude Code writes its own errors and notices as if the assistant had said them."""
    message = line.get("message")
    is_synthetic = isinstance(message, Mapping) and message.get("model") == "<synthetic>"
    return is_synthetic or bool(line.get("isApiErrorMessage"))


def _abandoned_ids(lines: Sequence[Line]) -> set[str]:
    """The ids of the lines under a prompt that a later prompt with the same parent replaced.

    Parallel calls and their results fork the tree too, and all of those count. So it will not do
    to follow the last line's parents alone.
    """
    last_prompt_after: dict[str, str] = {}
    for line in lines:
        if _is_prompt(line) and line.get("parentUuid"):
            last_prompt_after[str(line["parentUuid"])] = str(line.get("uuid"))
    abandoned: set[str] = set()
    for line in lines:
        line_id = str(line.get("uuid"))
        parent = str(line.get("parentUuid"))
        was_replaced = _is_prompt(line) and last_prompt_after.get(parent, line_id) != line_id
        if was_replaced or parent in abandoned:
            abandoned.add(line_id)
    return abandoned


def _is_prompt(line: Line) -> bool:
    """Whether it is something that the user typed."""
    message = line.get("message")
    if line.get("type") != "user" or line.get("isMeta") or not isinstance(message, Mapping):
        return False
    return not any(part.get("type") == "tool_result" for part in parts_in(message))
