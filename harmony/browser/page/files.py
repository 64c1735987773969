"""Opening files and pasted text, and the JSON editor's text."""

from __future__ import annotations

import json
import time
from contextlib import suppress

from harmony.browser.page.cards import to_card, to_conversation
from harmony.browser.page.requests import read_settings
from harmony.browser.page.restoring import restore, shortened, without_lead
from harmony.browser.page.session import Call, Json
from harmony.browser.page.wording import in_page_words
from harmony.chat import Role
from harmony.errors import HarmonyError
from harmony.files import SHAPES, Reading, Row, decode_text, holds_output, read_outputs, read_rows
from harmony.files.errors import FileError

_SLICE_SECONDS = 0.03
_FEW_ROWS = 100


class _Dataset:
    key: int | None = None
    rows: list[Row]
    # What was done to the text of a prompt, such as taking it out of its log line.
    changes: tuple[str, ...] = ()


def read(call: Call, text: str) -> Json:
    """The editor shows Harmony JSON, so text that fits several formats is read as that."""
    first, *others = read_rows(text, "The JSON")
    if others:
        first.read(), others[0].read()
        raise FileError("a second conversation starts here.", first.name, others[0].line)
    with suppress(HarmonyError):
        if not (reading := first.read("harmony")).warnings:
            return _draft(first, reading)
    return _draft(first, first.read())


def write_json(call: Call, messages: list[Json]) -> str:
    data = to_conversation(messages).to_dict(lossless=True)
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"


async def open(call: Call, key: int, row: int, options: Json) -> Json:
    """One row of the request's file, which is read again only when `key` changes."""
    dataset = call.session.state(_Dataset)
    if dataset.key != key:
        name, data = await call.read_file()
        try:
            rows = read_rows(data, name)
            is_output = not rows[0].is_prompt and rows[0].read().shape in ("reply", "stream")
        except HarmonyError:
            is_output = holds_output(data, name)
            rows = [] if is_output else read_rows(data, name)
        if is_output:
            return {"output": decode_text(data, name)}
        dataset.rows, dataset.key, dataset.changes = rows, key, ()
        if len(rows) == 1 and rows[0].is_prompt:
            dataset.changes = tuple(map(str, read_outputs(data, name)[0].warnings))
    rows = dataset.rows
    opened = {"rows": len(rows), "line": rows[row].line}
    try:
        reading = rows[row].read(dialect=options["dialect"], schemas=options["schemas"])
        draft = _draft(rows[row], reading)
        if rows[row].is_prompt and without_lead(call.session.encoding, prompt := rows[row].value()):
            draft = restore(call.session, prompt, options).draft(prompt)
        draft["notes"] = [*dataset.changes, *draft.get("notes", ())]
    except HarmonyError as error:
        # A short file with no good row is no dataset.
        if len(rows) == 1 or (len(rows) <= _FEW_ROWS and not any(map(_can_be_read, rows))):
            raise
        return {**opened, "failure": in_page_words(error)}
    roles = [message.author.role for message in reading.conversation.messages]
    if options["mode"] == "prefill" and roles[-1:] != [Role.ASSISTANT]:
        options = {**options, "mode": "completion"}
    return {**opened, "read_as": SHAPES[reading.shape], "draft": {"options": options, **draft}}


async def check(call: Call, key: int, start: int) -> Json:
    """Which of the rows from `start` on cannot be read, for as many as a moment allows."""
    dataset = call.session.state(_Dataset)
    if dataset.key != key:
        name, data = await call.read_file()
        dataset.rows, dataset.key, dataset.changes = read_rows(data, name), key, ()
    bad, row, deadline = [], start, time.perf_counter() + _SLICE_SECONDS
    while row < len(dataset.rows) and (row == start or time.perf_counter() < deadline):
        if not _can_be_read(dataset.rows[row]):
            bad.append(row)
        row += 1
    return {"checked": row, "bad": bad}


def _can_be_read(row: Row) -> bool:
    try:
        row.read()
    except HarmonyError:
        return False
    return True


def _draft(row: Row, reading: Reading) -> Json:
    """See `Read` in web/src/page/state/files.ts."""
    settings, notes = read_settings(row.value())
    messages = reading.conversation.messages
    if not row.is_prompt:
        whole = row.read(
            reading.shape if reading.shape == "harmony" else "auto", keep_reasoning=True
        )
        if len(whole.conversation.messages) > len(messages):
            notes.append("The reasoning of earlier turns is left out, as a server leaves it out.")
    if reading.rejected is not None:
        notes.append("This is the chosen side of a pair. The rejected side is not shown.")
    notes = shortened([*map(str, reading.warnings), *notes])
    return {**settings, "messages": list(map(to_card, messages)), "notes": notes}
