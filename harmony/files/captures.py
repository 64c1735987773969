"""Requests as they were captured: in a `curl` command, a HAR file or the lines of a log."""

import base64
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from harmony.files.errors import FileError
from harmony.files.printed import unescaped
from harmony.files.records import Record, at_path, record_of, value_or_none
from harmony.files.replies import is_chunk, is_reply, reply_in_text

CURL = re.compile(r"(?m)\A(?:\s*(?:#|export |set |\w+=)[^\n]*\n)*\s*(?:\$ )?curl(?:\.exe)?\s")

_DATA_FLAG = re.compile(
    r"(?s)(?:-[a-zA-Z]*d|--json|--data(?:-raw|-binary|-ascii)?)|(?:-d|--(?:data[\w-]*|json)=)(.+)"
)
_HEREDOC = re.compile(r"""(?ms)<<-? ?['"]?(\w+)['"]?[^\n]*\n(.*?)(?:^[ \t]*\1$|\Z)""")
# Browsers copy a command with bash's `$'...'`, which `shlex` does not know.
_QUOTED = re.compile(
    r"""(?s)\$'((?:\\.|[^'\\])*)'|'[^']*'|"(?:\\.|[^"\\])*"|\\\n|\\.|(?<!\S)#[^\n]*"""
)
_MODEL_ROUTE = re.compile(r"/(?:completions|responses|messages|api/chat)\b")
_REQUEST_FIELDS = ("messages", "input", "prompt")


def is_request(value: object) -> bool:
    return isinstance(value, Mapping) and any(value.get(key) for key in _REQUEST_FIELDS)


def curl_records(text: str, name: str) -> Iterator[Record]:
    """The body of each command. Nothing is run, and no variable or file is filled in."""
    text = text.replace("\r\n", "\n")
    documents = list(_HEREDOC.finditer(text))
    if documents:
        for document in documents:
            yield Record(document[2], 1 + text.count("\n", 0, document.start(2)))
        return
    position = 0
    line = 1
    for body in _curl_bodies(text, name):
        # `shlex` gives no places, so the body is looked for. If it was escaped, the line stays.
        start = max(position, text.find(body[:20], position + 1))
        line += text.count("\n", position, start)
        position = start
        fault = ""
        if body.startswith("@"):
            fault = f"the curl command sends the file {body[1:]}. Open that file instead."
        yield Record(body, line, fault)


def _curl_bodies(text: str, name: str) -> list[str]:
    try:
        words = iter(shlex.split(_QUOTED.sub(_for_shlex, text)))
    except ValueError as error:
        raise FileError(f"the curl command cannot be read: {error}.", name) from None
    bodies = []
    for word in words:
        flag = _DATA_FLAG.fullmatch(word)
        if flag:  # The body is part of this word, or else is the next.
            bodies.append(flag[1] or next(words, ""))
    if not bodies:
        raise FileError("the curl command sends no body: it has no -d or --json.", name)
    return bodies


def _for_shlex(found: re.Match[str]) -> str:
    """What `shlex` needs in the place of a `$'...'` string, a comment or a continued line."""
    if found[1] is not None:
        return shlex.quote(unescaped(found[1]))
    if found[0] == "\\\n" or found[0].startswith("#"):
        return " "
    return found[0]


def is_har(value: object) -> bool:
    return isinstance(at_path(value, "log", "entries"), list)


def har_records(har: Any, name: str) -> Iterator[Record]:
    """Each request to a model, with its reply. In the place of a line stands its entry's number."""
    has_request = False
    for number, entry in enumerate(har["log"]["entries"], 1):
        body = at_path(entry, "request", "postData", "text")
        request = value_or_none(body) if isinstance(body, str) else None
        if is_request(request):
            reply = _har_reply(at_path(entry, "response", "content"))
            yield record_of({"request": request, "response": reply}, number)
        elif _goes_to_a_model(at_path(entry, "request")):
            yield Record(str(body or ""), number, "the HAR file lacks this request's whole body.")
        else:
            continue
        has_request = True
    if not has_request:
        raise FileError("none of its entries is a request to a model.", name)


def _goes_to_a_model(request: object) -> bool:
    is_post = at_path(request, "method") == "POST"
    return is_post and bool(_MODEL_ROUTE.search(str(at_path(request, "url"))))


def _har_reply(content: object) -> Any:
    text = at_path(content, "text")
    if not isinstance(text, str) or not text:
        return None
    if at_path(content, "encoding") == "base64":
        try:
            text = base64.b64decode(text).decode()
        except ValueError:
            return text
    return reply_in_text(text)


def logged_records(text: str) -> Iterator[Record]:
    """The requests, replies and chunks that end the lines of a log."""
    for number, line in enumerate(text.split("\n"), 1):
        start = line.find('{"')
        if start < 0:
            continue
        value = value_or_none(line[start:])
        # Loggers cut long lines. Such a record is kept, to be refused with its place.
        is_cut = value is None and ('"messages"' in line or '"choices"' in line)
        if is_cut or is_request(value) or is_reply(value) or is_chunk(value):
            yield Record(line[start:].rstrip(), number)
