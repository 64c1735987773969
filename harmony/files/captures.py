"""Requests as they were captured: in a `curl` command, a HAR file or the lines of a log."""

import base64
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from harmony.files.errors import FileError
from harmony.files.printed import unescaped
from harmony.files.records import Record, record_of, value_or_none
from harmony.files.replies import is_reply
from harmony.files.streams import is_chunk, stream_records
from harmony.wire.framing import EVENT_STREAM
from harmony.wire.streams import merge_chunks

CURL = re.compile(r"(?m)\A(?:\s*(?:#|export |set |\w+=)[^\n]*\n)*\s*(?:\$ )?curl(?:\.exe)?\s")

_DATA_FLAG = re.compile(
    r"(?s)(?:-[a-zA-Z]*d|--json|--data(?:-raw|-binary|-ascii)?)|(?:-d|--(?:data[\w-]*|json)=)(.+)"
)
_HEREDOC = re.compile(r"""(?ms)<<-? ?['"]?(\w+)['"]?[^\n]*\n(.*?)(?:^[ \t]*\1$|\Z)""")
# Browsers copy a command with bash's `$'...'`, which `shlex` does not know.
_QUOTED = re.compile(
    r"""(?s)\$'((?:\\.|[^'\\])*)'|'[^']*'|"(?:\\.|[^"\\])*"|\\\n|\\.|(?<!\S)#[^\n]*"""
)
_REQUEST_FIELDS = ("messages", "input", "prompt")


def is_request(value: object) -> bool:
    return isinstance(value, Mapping) and any(value.get(key) for key in _REQUEST_FIELDS)


def curl_records(text: str, name: str) -> Iterator[Record]:
    """The body of each command. Nothing is run, and no variable or file is filled in."""
    text = text.replace("\r\n", "\n")
    if documents := list(_HEREDOC.finditer(text)):
        yield from (Record(d[2], 1 + text.count("\n", 0, d.start(2))) for d in documents)
        return
    try:
        words = iter(shlex.split(_QUOTED.sub(_for_shlex, text)))
    except ValueError as error:
        raise FileError(f"the curl command cannot be read: {error}.", name) from None
    bodies = [flag[1] or next(words, "") for word in words if (flag := _DATA_FLAG.fullmatch(word))]
    if not bodies:
        raise FileError("the curl command sends no body: it has no -d or --json.", name)
    at, line = 0, 1
    for body in bodies:
        start = max(at, text.find(body[:20], at + 1))
        at, line = start, line + text.count("\n", at, start)
        fault = f"the curl command sends the file {body[1:]}. Open that file instead."
        yield Record(body, line, fault if body.startswith("@") else "")


def _for_shlex(quoted: re.Match[str]) -> str:
    if quoted[1] is not None:
        return shlex.quote(unescaped(quoted[1]))
    return " " if quoted[0] == "\\\n" or quoted[0].startswith("#") else quoted[0]


def is_har(value: object) -> bool:
    return isinstance(_at(value, "log", "entries"), list)


def har_records(har: Any, name: str) -> Iterator[Record]:
    """Each request to a model with its reply; for a line, the number of its entry."""
    found = False
    for number, entry in enumerate(har["log"]["entries"], 1):
        body = _at(entry, "request", "postData", "text")
        if isinstance(body, str) and is_request(request := value_or_none(body)):
            reply = _reply_in(_at(entry, "response", "content"))
            found = True
            yield record_of({"request": request, "response": reply}, number)
        elif (
            re.search(
                r"/(?:completions|responses|messages|api/chat)\b", str(_at(entry, "request", "url"))
            )
            and _at(entry, "request", "method") == "POST"
        ):
            found = True
            yield Record(str(body or ""), number, "the HAR file lacks this request's whole body.")
    if not found:
        raise FileError("none of its entries is a request to a model.", name)


def reply_in_text(text: str) -> Any:
    """A reply's body, which may be JSON, server-sent events or JSON Lines."""
    if EVENT_STREAM.match(text):
        return next((v for r in stream_records(text) if (v := value_or_none(r.text))), None)
    if (whole := value_or_none(text)) is not None:
        return whole
    chunks = [value_or_none(line) for line in text.split("\n") if line.strip()]
    is_stream = chunks and is_chunk(chunks[0]) and all(isinstance(c, dict) for c in chunks)
    return merge_chunks(chunks) if is_stream else text


def logged_records(text: str) -> Iterator[Record]:
    """The requests, replies and chunks that end the lines of a log."""
    for number, line in enumerate(text.split("\n"), 1):
        start = line.find('{"')
        if start >= 0:
            value = value_or_none(line[start:])
            is_cut = value is None and re.search('"(?:messages|choices)"', line)
            if is_cut or is_request(value) or is_reply(value) or is_chunk(value):
                yield Record(line[start:].rstrip(), number)


def _reply_in(content: object) -> Any:
    text = _at(content, "text")
    if not isinstance(text, str) or not text:
        return None
    if _at(content, "encoding") == "base64":
        try:
            text = base64.b64decode(text).decode()
        except ValueError:
            return text
    return reply_in_text(text)


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value
