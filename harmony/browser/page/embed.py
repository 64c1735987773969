"""The methods behind harmony.js and <harmony-conversation>. See web/src/embed/.

What the library writes with its own `to_dict` goes as it is. harmony.d.ts has its public types.
"""

from __future__ import annotations

from typing import NamedTuple, TypedDict

from harmony.browser.page.body import BodyReader
from harmony.browser.page.row_forms import ShownRow, show_row
from harmony.browser.page.session import Call, EncodingSwitches, method
from harmony.chat import Role
from harmony.errors import HarmonyError, InputError, InputWarning, SpeltTokenError
from harmony.files import Row, read_conversation, read_rows
from harmony.nesting import Json
from harmony.parse import StreamableParser

_ROWS_SHOWN = 200


class _PromptFields(TypedDict):
    text: str
    tokens: list[int]
    mask: list[int]


class EmbeddedPrompt(_PromptFields, total=False):
    warnings: list[str]


class EmbeddedRow(ShownRow):
    warnings: list[str]


class _OpenStream(NamedTuple):
    parser: StreamableParser
    body: BodyReader


class _OpenStreams(dict[int, _OpenStream]):
    """By the numbers that harmony.js gave them."""


@method
def check(call: Call, switches: EncodingSwitches) -> None:
    """Raise if there is no such dialect or schemas."""
    call.session.encoding_for(switches)


@method
def render(call: Call, text: str, mode: str, switches: EncodingSwitches) -> EmbeddedPrompt:
    losses: list[InputWarning] = []
    conversation = read_conversation(
        text, "The conversation", schemas=switches["schemas"], on_warning=losses.append
    )
    prompt = call.session.encoding_for(switches).render_prompt(conversation, mode)
    warnings = [str(loss) for loss in losses]
    try:
        prompt.exact_text("Send its tokens, not its text.")
    except SpeltTokenError as error:
        warnings.append(str(error))

    rendered: EmbeddedPrompt = {"text": prompt.text, "tokens": prompt.tokens, "mask": prompt.mask}
    if warnings:
        rendered["warnings"] = warnings
    return rendered


@method
async def show(call: Call, view: str) -> list[EmbeddedRow]:
    """Each row of the request's file, in one of the element's views."""
    name, data = await call.read_file()
    rows = read_rows(data, name)
    if len(rows) > _ROWS_SHOWN:
        raise InputError(
            f"{name} has {len(rows):,} conversations, and one element shows up to {_ROWS_SHOWN}.",
            remedy="The playground opens any number.",
        )
    encoding = call.session.encoding
    return [{**show_row(encoding, row, view), "warnings": _warnings_of(row)} for row in rows]


def _warnings_of(row: Row) -> list[str]:
    try:
        return [str(warning) for warning in row.read().warnings]
    except HarmonyError:
        return []  # `show_row` gives the error.


@method
def parse(
    call: Call, output: str | list[int], role: str = "assistant", tools: list[str] | None = None
) -> Json:
    result = call.session.encoding.parse(output, Role(role), tools=tools)
    return {**result.to_dict(), "text": result.text, "finish_reason": result.finish_reason}


@method
def encode(call: Call, text: str, special: bool) -> list[int]:
    """With `special`, text that spells a control token becomes that token."""
    if special:
        return call.session.encoding.encode(text, allowed_special="all")
    return call.session.encoding.encode(text, disallowed_special=())


@method
def decode(call: Call, tokens: list[int]) -> str:
    return call.session.encoding.decode(tokens)


@method
def open_stream(
    call: Call, stream: int, role: str = "assistant", tools: list[str] | None = None
) -> None:
    parser = StreamableParser(call.session.encoding, Role(role), strict=False, tools=tools)
    call.session.state(_OpenStreams)[stream] = _OpenStream(parser, BodyReader())


@method
def feed_stream(
    call: Call,
    stream: int,
    chunk: str | int | list[int] | None = None,
    body: str = "",
    is_last: bool = False,
) -> list[Json]:
    """The parser's events for a chunk of output, or else for some more of a reply's body."""
    streams = call.session.state(_OpenStreams)
    if stream not in streams:
        raise HarmonyError("Python was restarted in the middle of this stream. Start it again.")
    parser, reader = streams[stream]
    if chunk is None:
        pieces = list(reader.feed(body, is_last=is_last))
    else:
        pieces = [[chunk] if isinstance(chunk, int) else chunk]

    events = []
    for piece in pieces:
        # A parser takes either text or ids, and an empty text would settle which.
        if piece != "":
            events += parser.feed(piece)
    if is_last:
        events += parser.finish()
    return [event.to_dict() for event in events]


@method
def close_stream(call: Call, stream: int) -> None:
    call.session.state(_OpenStreams).pop(stream, None)
