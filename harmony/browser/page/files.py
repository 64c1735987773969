"""Opening files and pasted text, and the JSON editor's text."""

from __future__ import annotations

import json
from contextlib import suppress

from harmony.browser.page.cards import to_card, to_conversation
from harmony.browser.page.requests import read_settings
from harmony.browser.page.restoring import restore, shortened, without_lead
from harmony.browser.page.session import Call, Json
from harmony.chat import Role
from harmony.errors import HarmonyError
from harmony.files import SHAPES, Reading, Row, decode_text, holds_output, read_outputs, read_rows
from harmony.files.errors import FileError
from harmony.files.log import value_of
from harmony.files.metadata import metadata_of

_METADATA_SHOWN = 200
_METADATA_LENGTH = 2000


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


async def open(call: Call, options: Json) -> Json:
    """A file that `logs.open` found to be no log: one conversation, or model output."""
    name, data = await call.read_file()
    try:
        rows = read_rows(data, name)
        is_output = is_reply(rows[0])
    except HarmonyError:
        is_output = holds_output(data, name)
        if not is_output:
            raise
    if is_output:
        return {"output": decode_text(data, name)}
    opened = open_row(call, rows[0], options)
    if rows[0].is_prompt:  # What was done to its text, such as taking it out of its log line.
        opened["draft"]["notes"][:0] = map(str, read_outputs(data, name)[0].warnings)
    return opened


def is_reply(row: Row) -> bool:
    return not row.is_prompt and row.read().shape in ("reply", "stream")


def open_row(call: Call, row: Row, options: Json) -> Json:
    """See `Opened` in web/src/page/state/files.ts."""
    reading = row.read(dialect=options["dialect"], schemas=options["schemas"])
    draft = _draft(row, reading)
    if row.is_prompt and without_lead(call.session.encoding, prompt := row.value()):
        draft = restore(call.session, prompt, options).draft(prompt)
    roles = [message.author.role for message in reading.conversation.messages]
    if options["mode"] == "prefill" and roles[-1:] != [Role.ASSISTANT]:
        options = {**options, "mode": "completion"}
    return {
        "read_as": SHAPES[reading.shape],
        "draft": {"options": options, **draft, "notes": list(draft.get("notes", ()))},
        "metadata": shown_metadata(row),
    }


def shown_metadata(row: Row) -> list[tuple[str, str]]:
    """As text, since JavaScript would round a long id."""
    entries = list(metadata_of(value_of(row)).items())[:_METADATA_SHOWN]
    return [(place, _as_text(value)[:_METADATA_LENGTH]) for place, value in entries]


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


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
