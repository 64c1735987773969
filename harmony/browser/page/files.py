"""Opening files and pasted text, and the JSON editor's text."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import TypedDict

from harmony.browser.page.cards import Card, to_card, to_conversation
from harmony.browser.page.requests import read_settings
from harmony.browser.page.restoring import OpenedDraft, from_first_message, restore, shorten_list
from harmony.browser.page.session import Call, Switches, method
from harmony.chat import Role
from harmony.errors import HarmonyError
from harmony.files import SHAPES, Reading, Row, decode_text, holds_output, read_outputs, read_rows
from harmony.files.errors import FileError
from harmony.files.filters import value_of
from harmony.files.log import line_of
from harmony.files.metadata import metadata_of

_REQUEST_SHAPES = ("openai", "anthropic", "converse", "curl")
_METADATA_SHOWN = 200
_METADATA_LENGTH = 2000

# What a row holds beside its conversation: each value's place in the row, and the value as text.
ShownMetadata = list[tuple[str, str]]


class OpenedConversation(TypedDict):
    """`read_as` names the shape that the file was found to have."""

    draft: OpenedDraft
    read_as: str
    metadata: ShownMetadata


class OpenedOutput(TypedDict):
    output: str


@method
def read(call: Call, text: str, is_source: bool = False) -> OpenedDraft:
    """Read the JSON editor's text: as Harmony JSON, which it shows, or else as Open would.

    With `is_source`, the text is that of a row which the user is correcting.
    """
    first, *others = read_rows(text, "The JSON")
    if others:
        # A slip in the JSON can look like a second row. Reading both tells of the slip instead.
        first.read()
        others[0].read()
        raise FileError("a second conversation starts here.", first.name, others[0].line)
    value = first.value()
    # Plain messages fit both Harmony JSON and a request. A field beside them tells a request.
    has_other_fields = isinstance(value, dict) and value.keys() != {"messages"}
    if not has_other_fields and not is_source:
        with suppress(HarmonyError):
            reading = first.read("harmony")
            if not reading.warnings:
                return _to_draft(first, reading)

    # Another request brings its own settings, and keeps none of the last one's.
    draft: OpenedDraft = {"messages": [], "model": None, "sampling": None, "strict": []}
    draft.update(_to_draft(first, first.read()))
    draft["original"] = original_of(first)
    return draft


@method
def is_request(call: Call, text: str) -> bool:
    """Whether pasted text is an API's request, and so neither a prompt nor a model's output."""
    try:
        first = read_rows(text)[0]
        value = first.value()
        if first.is_prompt or not isinstance(value, dict | list) or holds_output(text):
            return False
        return first.read().shape in _REQUEST_SHAPES
    except HarmonyError:
        return False


@method
def write_json(call: Call, messages: list[Card]) -> str:
    """The conversation as Harmony JSON."""
    data = to_conversation(messages).to_dict(lossless=True)
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"


@method
async def open(call: Call, options: Switches) -> OpenedConversation | OpenedOutput:
    """Open a file that `logs.open` found to be no log: one conversation, or model output."""
    name, data = await call.read_file()
    if holds_output(data, name):
        return {"output": decode_text(data, name)}
    row = read_rows(data, name)[0]
    opened = open_row(call, row, options)
    if row.is_prompt:
        # What was done to its text, such as taking it out of its log line.
        unwrapping = [str(warning) for warning in read_outputs(data, name)[0].warnings]
        opened["draft"]["notes"] = unwrapping + opened["draft"]["notes"]
    elif row.read().shape in (*_REQUEST_SHAPES, "exchange"):
        opened["draft"]["original"] = original_of(row)
    return opened


def original_of(row: Row) -> str:
    """The row as one line of JSON."""
    return line_of(row).decode(errors="surrogateescape").removesuffix("\n")


def open_row(call: Call, row: Row, switches: Switches) -> OpenedConversation:
    """A row as a draft. It has the page's switches, unless it is a prompt that shows its own."""
    if row.is_prompt:
        reading = row.read(dialect=switches["dialect"], schemas=switches["schemas"])
    else:
        reading = row.read()  # As `apply_edits` will read it.
    draft = _to_draft(row, reading)
    if row.is_prompt:
        prompt = row.value()
        if from_first_message(call.session.encoding, prompt):
            draft = restore(call.session, prompt, switches).draft(prompt)

    messages = reading.conversation.messages
    can_be_prefilled = bool(messages) and messages[-1].author.role == Role.ASSISTANT
    if switches["mode"] == "prefill" and not can_be_prefilled:
        switches = {**switches, "mode": "completion"}
    draft.setdefault("options", switches)
    draft.setdefault("notes", [])
    return {"read_as": SHAPES[reading.shape], "draft": draft, "metadata": shown_metadata(row)}


def shown_metadata(row: Row) -> ShownMetadata:
    """The first of a row's other values. They go as text, since JavaScript rounds a long id."""
    shown = []
    for place, value in list(metadata_of(value_of(row)).items())[:_METADATA_SHOWN]:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        shown.append((place, text[:_METADATA_LENGTH]))
    return shown


def _to_draft(row: Row, reading: Reading) -> OpenedDraft:
    settings, lost_settings = read_settings(row.value())
    notes = [str(warning) for warning in reading.warnings] + lost_settings
    if not row.is_prompt and _has_lost_reasoning(row, reading):
        notes.append("The reasoning of earlier turns is left out, as a server leaves it out.")
    if not reading.knows_tools and any(m.recipient for m in reading.conversation.messages):
        notes.append("It does not say which tools there were, so its calls show as undeclared.")
    if reading.rejected is not None:
        notes.append("This is the chosen side of a pair. The rejected side is not shown.")
    messages = [to_card(message) for message in reading.conversation.messages]
    draft: OpenedDraft = {"messages": messages, "notes": shorten_list(notes)}
    draft.update(settings)  # type: ignore[typeddict-item]
    return draft


def _has_lost_reasoning(row: Row, reading: Reading) -> bool:
    shape = "harmony" if reading.shape == "harmony" else "auto"
    whole = row.read(shape, keep_reasoning=True)
    return len(whole.conversation.messages) > len(reading.conversation.messages)
