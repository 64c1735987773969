"""The methods behind harmony.js and <harmony-conversation>. See web/src/embed/."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from harmony.browser.page.body import Body
from harmony.browser.page.row_forms import show_row
from harmony.browser.page.session import Call, Json
from harmony.chat import Role
from harmony.errors import HarmonyError, InputError, InputWarning, SpeltTokenError
from harmony.files import Row, read_conversation, read_rows
from harmony.parse import StreamableParser

_ROWS_SHOWN = 200


class _Streams(dict[int, tuple[StreamableParser, Body]]):
    pass


def check(call: Call, **options: str) -> None:
    call.session.encoding_for(options)


def render(call: Call, text: str, mode: str, **options: str) -> Json:
    warnings: list[InputWarning] = []
    conversation = read_conversation(
        text, "The conversation", schemas=options["schemas"], on_warning=warnings.append
    )
    prompt = call.session.encoding_for(options).render_prompt(conversation, mode)
    try:
        prompt.exact_text("Send its tokens, not its text.")
    except SpeltTokenError as error:
        warnings.append(InputWarning(str(error)))
    rendered = {"text": prompt.text, "tokens": prompt.tokens, "mask": prompt.mask}
    return rendered | ({"warnings": list(map(str, warnings))} if warnings else {})


async def show(call: Call, view: str) -> list[Json]:
    name, data = await call.read_file()
    rows = read_rows(data, name)
    if len(rows) > _ROWS_SHOWN:
        raise InputError(
            f"{name} has {len(rows):,} conversations, and one element shows up to {_ROWS_SHOWN}. "
            "The playground opens any number."
        )
    encoding = call.session.encoding
    return [{**show_row(encoding, row, view), "warnings": _warnings(row)} for row in rows]


def _warnings(row: Row) -> list[str]:
    with suppress(HarmonyError):  # `show_row` gives the error.
        return list(map(str, row.read().warnings))
    return []


def parse(
    call: Call, output: str | list[int], role: str = "assistant", tools: list[str] | None = None
) -> Json:
    result = call.session.encoding.parse(output, Role(role), tools=tools)
    return {**result.to_dict(), "text": result.text, "finish_reason": result.finish_reason}


def encode(call: Call, text: str, special: bool) -> list[int]:
    if special:
        return call.session.encoding.encode(text, allowed_special="all")
    return call.session.encoding.encode(text, disallowed_special=())


def decode(call: Call, tokens: list[int]) -> str:
    return call.session.encoding.decode(tokens)


def open_stream(
    call: Call, stream: int, role: str = "assistant", tools: list[str] | None = None
) -> None:
    parser = StreamableParser(call.session.encoding, Role(role), strict=False, tools=tools)
    call.session.state(_Streams)[stream] = parser, Body()


def feed_stream(
    call: Call, stream: int, chunk: Any = None, body: str = "", is_last: bool = False
) -> list[Json]:
    """The events of a chunk, or of some more of a reply's body."""
    if stream not in call.session.state(_Streams):
        raise HarmonyError("Python was restarted in the middle of this stream. Start it again.")
    parser, reader = call.session.state(_Streams)[stream]
    pieces = reader.feed(body, is_last=is_last) if chunk is None else [chunk]
    events = [event for piece in pieces if piece != "" for event in parser.feed(piece)]
    return [event.to_dict() for event in events + (parser.finish() if is_last else [])]


def close_stream(call: Call, stream: int) -> None:
    call.session.state(_Streams).pop(stream, None)
