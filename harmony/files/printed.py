"""Model output or a prompt as it was printed: text, token ids, a string literal or lines of a log.

Text is changed only on evidence that a model would not have written, and each change is told.
"""

import re
from typing import NamedTuple

from harmony.files.errors import FileError
from harmony.files.text import without_fence
from harmony.nesting import is_json
from harmony.tokens import SPECIAL_SHAPE, VOCABULARY_SIZE

# `1 2 3`, `[1, 2, 3]`, `tensor([[1, 2, 3]], device='cuda:0')`, `token_ids=(1, 2, 3)`
IDS = re.compile(
    r"(?:[\w.]*(?:ids|tokens) ?[=:] ?)?(?:[\w.]*(?:tensor|array)\()?"
    r"(?P<ids>[\s\[(]*-?[0-9][-0-9\s,;\[\]()]*)(?:(?:dtype|device)=[^)]*\))?"
)
_LOGGED_IDS = re.compile(r"(?:ids|tokens)['\"]? ?[=:] ?[\[(](?P<ids>[0-9][0-9\s,]*)[\])]")

# A model may well begin with ERROR, or with a time. A logger writes both, or its own name.
_LEVEL = r"\b(?:INFO|DEBUG|WARN(?:ING)?|ERROR|TRACE)\b"
_TIME = r"[0-9]{2}:[0-9]{2}:[0-9]{2}"
LOG_LINE = re.compile(
    rf"(?m)^(?:(?=[^<\n]{{0,60}}?{_LEVEL})(?=[^<\n]{{0,60}}?{_TIME})"
    rf"|{_LEVEL}:[\w.]+:|\[?[0-9]{{4}}[-/][0-9]{{2}}[-/][0-9]{{2}}[ T]{_TIME})"
)
_LABEL = re.compile(r"[^<\n]{0,80}?(?:prompt|output|text|completion|response)\w* ?[=:] ?['\"]?")
_FIRST_TOKEN = re.compile(r"(?:<|\\u003[cC])\|([a-z]+)\|")
_OPENING_TOKENS = ("start", "channel", "startoftext")

_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|x[0-9a-fA-F]{2}|.)")
_SIMPLE_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'", "/": "/"}
_IN_QUOTES = re.compile(r"""\"(?:\\.|[^"\\])*(?:"|\Z)|`[^`]*`|(?<!\w)'[^']*'""")


class Printed(NamedTuple):
    value: str | list[int]
    shape: str  # "text", "ids" or "log".
    line: int
    changes: tuple[str, ...] = ()


def read_printed(text: str, name: str) -> list[Printed]:
    """One item, or one for each entry of a log that holds tokens."""
    text, changes = _without_editors_marks(text, name)
    if (ids := ids_in(text, name)) is not None:
        return [Printed(ids, "ids", 1)]
    starts = [found.start() for found in LOG_LINE.finditer(text)]
    if starts and not _FIRST_TOKEN.search(text, 0, starts[0]):
        entries, line = [], 1 + text.count("\n", 0, starts[0])
        for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
            if entry := _read_entry(text[start:end].rstrip("\n"), name, line, is_logged=True):
                entries.append(entry._replace(changes=(*changes, *entry.changes)))
            line += text.count("\n", start, end)
        if entries:
            return entries
    entry = _read_entry(text, name, 1, is_logged=False) or _unescaped_if_plain(
        text, name, 1, "text"
    )
    return [entry._replace(changes=(*changes, *entry.changes))]


def ids_in(text: str, name: str) -> list[int] | None:
    found = IDS.fullmatch(text.strip())
    return _ids(found["ids"], name) if found else None


def unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[0][1:]
        return chr(int(code[1:], 16)) if len(code) > 1 else _SIMPLE_ESCAPES.get(code, escape[0])

    return _ESCAPE.sub(character, text)


def _without_editors_marks(text: str, name: str) -> tuple[str, tuple[str, ...]]:
    changes = []
    # A carriage return at every line's end is an editor's doing, not the model's.
    line_end = "\r\n" if "\n" in text else "\r"
    if text.count("\n") == text.count("\r\n") and line_end in text.removesuffix("\r\n"):
        if line_end == "\r\n" or text.endswith("\r"):
            text = text.replace(line_end, "\n")
            changes.append(f"Each line of {name} ends with a carriage return, which was dropped.")
    elif "\r\n" in text.removesuffix("\r\n"):
        changes.append(
            f"Some lines of {name} end with CRLF and others do not, so all were left as they are."
        )
    inside = without_fence(text)
    if inside != text and (_FIRST_TOKEN.search(inside) or IDS.fullmatch(inside.strip())):
        text = inside
        changes.append(f"The code fence around {name} was dropped.")
    return text.removesuffix("\r\n").strip("\n"), tuple(changes)


def _read_entry(entry: str, name: str, line: int, *, is_logged: bool) -> Printed | None:
    """What follows a logger's prefix, a label such as `output=`, or an opening quote."""
    entry = entry.strip()
    token = _FIRST_TOKEN.search(entry)
    if token is None:
        found = (is_logged or _LABEL.match(entry)) and _LOGGED_IDS.search(entry)
        return Printed(_ids(found["ids"], name), "log", line) if found else None
    prefix = entry[: token.start()]
    has_label = is_logged or bool(_LABEL.fullmatch(prefix))
    if (has_label or prefix in ("'", '"', "b'")) and (literal := _literal(entry, token.start())):
        change = f"The text was taken from between quotes in {name}, and unescaped."
        return Printed(literal, "log", line, (change,))
    if not (has_label and token[1] in _OPENING_TOKENS):
        return None
    read = _unescaped_if_plain(entry[token.start() :], name, line, "log")
    change = f'"{prefix[:80].strip()}" was taken for the prefix of a log line, and dropped.'
    return read._replace(changes=(change, *read.changes))


def _ids(text: str, name: str) -> list[int]:
    ids = []
    for position, word in enumerate(re.findall("-?[0-9]+", text)):
        if len(word) > 9 or not 0 <= int(word) < VOCABULARY_SIZE:
            raise FileError(
                f"{word[:20]}, at position {position}, is no token id: "
                f"they run from 0 to {VOCABULARY_SIZE - 1}.",
                name,
            )
        ids.append(int(word))
    return ids


def _literal(line: str, inside: int) -> str | None:
    """The string literal that opens just before position `inside`."""
    start = max(line.rfind("'", 0, inside), line.rfind('"', 0, inside))
    if start < 0 or not re.fullmatch(r"(?:[^\s=:]*| to=\S*)", line[start + 1 : inside]):
        return None
    for found in re.finditer(rf"\\.|{line[start]}", line[start + 1 :]):
        if found[0] == line[start]:
            return unescaped(line[start + 1 : start + 1 + found.start()])
    return unescaped(line[start + 1 :])  # Logs cut long lines.


def _unescaped_if_plain(text: str, name: str, line: int, shape: str) -> Printed:
    if "\n" in text or not _FIRST_TOKEN.search(text) or not _has_escaped_newlines(text):
        return Printed(text, shape, line)
    change = f"{name} is one line with \\n in it, so each was read as a line break."
    return Printed(unescaped(text), shape, line, (change,))


def _has_escaped_newlines(line: str) -> bool:
    """`\\n` inside quotes belongs to JSON or code, and an unknown escape means none is meant."""
    if any(
        len(escape) == 2 and escape[1] not in _SIMPLE_ESCAPES for escape in _ESCAPE.findall(line)
    ):
        return False
    bodies = SPECIAL_SHAPE.split(line)
    # Had the line been escaped, the escapes of its JSON would have been doubled.
    if any({"\\n", '\\"', "\\t"} & set(_ESCAPE.findall(body)) and is_json(body) for body in bodies):
        return False
    return any("\\n" in _ESCAPE.findall(_IN_QUOTES.sub("", body)) for body in bodies)
