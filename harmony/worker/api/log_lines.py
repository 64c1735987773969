"""A request's record as a line of the log that `harmony serve --log` writes."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from harmony.encoding import HarmonyEncoding
from harmony.events import Notice
from harmony.nesting import Json, load_strict_json
from harmony.result import Times, TurnResult
from harmony.worker.api.records import RequestRecord

VERSION = 1
# How every line begins.
OPENING = b'{"harmony_log":'

# JSON leaves these as they are, but a terminal obeys some, and some readers end a line at others.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029]")


def seconds_of(record: RequestRecord) -> Json:
    """The times of all its turns, as they stand now."""
    times = [turn.stopwatch.times() for turn in record.turns if turn.model is not None]
    stages = {name: sum(getattr(turn, name) for turn in times) for name in Times._fields}
    return {name: round(value, 4) for name, value in {**stages, "total": record.seconds}.items()}


def log_line(record: RequestRecord, seconds: Json, encoding: HarmonyEncoding) -> bytes:
    error = record.error
    usage = record.usage
    line: Json = {
        "harmony_log": VERSION,
        "id": record.id,
        "time": record.time.isoformat(timespec="milliseconds"),
        "route": record.route or record.path,
        "client": record.client,
        "status": record.status,
        "error": {"code": error.code, "message": str(error)} if error else None,
        "usage": usage._asdict() if usage else None,
        "seconds": seconds,
        "request": _request_as_it_came(record),
        "whole_input": record.whole_input,
        "response": record.reply() if record.reply else None,
        "settings": record.settings,
        **_prompt_of(record, encoding),
        "turns": [_turn(turn, encoding) for turn in record.turns if turn.model is not None],
    }
    text = json.dumps(line, ensure_ascii=False, separators=(",", ":"))
    text = _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    # Half a surrogate pair has no UTF-8, and its escape is the same in Python as in JSON.
    return text.encode(errors="backslashreplace") + b"\n"


def _request_as_it_came(record: RequestRecord) -> object:
    """Its JSON, or its text if it is no JSON. None if it was refused before it was read."""
    if record.raw_body is None:
        return None
    text = record.raw_body.decode("utf-8-sig", "replace")
    try:
        return load_strict_json(text) if record.body else text
    except ValueError:
        return record.body  # It came in another encoding than UTF-8.


def _prompt_of(record: RequestRecord, encoding: HarmonyEncoding) -> Json:
    if not record.turns or not record.turns[0].prompt:
        return {"prompt": None, "prompt_token_ids": None}
    turn = record.turns[0]
    text = encoding.decode(turn.prompt) if turn.prompt_text is None else turn.prompt_text
    return {"prompt": text, "prompt_token_ids": list(turn.prompt)}


def _turn(turn: TurnResult, encoding: HarmonyEncoding) -> Json:
    tries = [*turn.failed_tries, turn.tokens]
    return {
        "finish_reason": turn.finish_reason,
        "tries": [{"text": encoding.decode(tokens), "token_ids": tokens} for tokens in tries],
        "messages": [message.to_dict() for message in turn.messages],
        "repairs": _notices(turn.repairs),
        "warnings": _notices(turn.warnings),
    }


def _notices(notices: Sequence[Notice]) -> list[Json]:
    entries = []
    for notice in notices:
        entry: Json = {"code": notice.code, "message": notice.message}
        if notice.place:
            place = notice.place
            entry |= {"try": place.try_number, "start": place.start, "end": place.end}
        entries.append(entry)
    return entries
