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
# An escaped control token, or an escaped line break before a line that only a renderer writes.
_SIGN_OF_ESCAPING = re.compile(
    r"\\u003[cC]\||\\n(?:Knowledge cutoff: |Reasoning: |# Valid channels: )"
    r"|# (?:Instructions|Tools|Response Formats)\\n"
)
_IN_QUOTES = re.compile(r"""\"(?:\\.|[^"\\])*(?:"|\Z)|`[^`]*`|(?<!\w)'[^']*'""")


class Printed(NamedTuple):
    """Output, the line that it starts on, and a sentence on each change made to its text."""

    value: str | list[int]
    shape: str  # "text", "ids" or "log".
    line: int
    changes: tuple[str, ...] = ()

    def after(self, *earlier_changes: str) -> "Printed":
        return self._replace(changes=(*earlier_changes, *self.changes))


def read_printed(text: str, name: str) -> list[Printed]:
    """The output in a text: one item, or one for each entry of a log that holds tokens."""
    text, changes = _without_editors_marks(text, name)
    ids = ids_in(text, name)
    if ids is not None:
        return [Printed(ids, "ids", 1)]
    entries = _log_entries(text, name)
    if not entries:
        labelled = _read_entry(text, name, 1, is_logged=False)
        entries = [labelled or _unescaped_if_plain(text, name, 1, "text")]
    return [entry.after(*changes) for entry in entries]


def _log_entries(text: str, name: str) -> list[Printed]:
    starts = [found.start() for found in LOG_LINE.finditer(text)]
    # After a control token, what looks like a log is something that the model wrote.
    if not starts or _FIRST_TOKEN.search(text, 0, starts[0]):
        return []
    entries = []
    line = 1 + text.count("\n", 0, starts[0])
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        entry = _read_entry(text[start:end].rstrip("\n"), name, line, is_logged=True)
        if entry:
            entries.append(entry)
        line += text.count("\n", start, end)
    return entries


def ids_in(text: str, name: str) -> list[int] | None:
    found = IDS.fullmatch(text.strip())
    return _ids(found["ids"], name) if found else None


def unescaped(text: str) -> str:
    """The text with the escapes of JSON, Python or Go undone. An unknown one stays as it is."""

    def character(escape: re.Match[str]) -> str:
        code = escape[0].removeprefix("\\")
        if len(code) > 1:  # A letter, and then the character's number.
            return chr(int(code[1:], 16))
        return _SIMPLE_ESCAPES.get(code, escape[0])

    return _ESCAPE.sub(character, text)


def _without_editors_marks(text: str, name: str) -> tuple[str, list[str]]:
    """The text without what saving or pasting added, and a sentence on each change."""
    changes = []
    line_end = _foreign_line_end(text)
    if line_end:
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
    return text.removesuffix("\r\n").strip("\n"), changes


def _foreign_line_end(text: str) -> str | None:
    """CRLF or CR, if every line ends so. That is an editor's doing, and not the model's."""
    if "\n" not in text:
        return "\r" if text.endswith("\r") else None
    all_are_crlf = text.count("\n") == text.count("\r\n")
    return "\r\n" if all_are_crlf and "\r\n" in text.removesuffix("\r\n") else None


def _read_entry(entry: str, name: str, line: int, *, is_logged: bool) -> Printed | None:
    """The output that follows a logger's prefix, a label such as `output=`, or an opening quote."""
    entry = entry.strip()
    token = _FIRST_TOKEN.search(entry)
    if token is None:
        found = _LOGGED_IDS.search(entry) if is_logged or _LABEL.match(entry) else None
        return Printed(_ids(found["ids"], name), "log", line) if found else None
    prefix = entry[: token.start()]
    has_label = is_logged or bool(_LABEL.fullmatch(prefix))
    if has_label or prefix in ("'", '"', "b'"):
        literal = _literal(entry, token.start())
        if literal:
            change = f"The text was taken from between quotes in {name}, and unescaped."
            return Printed(literal, "log", line, (change,))
    if not has_label or token[1] not in _OPENING_TOKENS:
        return None
    change = f'"{prefix[:80].strip()}" was taken for the prefix of a log line, and dropped.'
    return _unescaped_if_plain(entry[token.start() :], name, line, "log").after(change)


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
    # A model writes \n itself, in LaTeX, paths and talk of code. So more must show the escaping.
    if shape != "log" and not _SIGN_OF_ESCAPING.search(text):
        return Printed(text, shape, line)
    change = f"{name} is one line with \\n in it, so each was read as a line break."
    return Printed(unescaped(text), shape, line, (change,))


def _has_escaped_newlines(line: str) -> bool:
    """Whether a line can be a text of several lines that was escaped as a whole."""
    escapes = _ESCAPE.findall(line)
    # An unknown escape, as in LaTeX's \partial, shows that its backslashes are its own.
    if any(len(escape) == 2 and escape[1] not in _SIMPLE_ESCAPES for escape in escapes):
        return False
    bodies = SPECIAL_SHAPE.split(line)
    # Had the line been escaped, the escapes of its JSON would have been doubled.
    if any({"\\n", '\\"', "\\t"} & set(_ESCAPE.findall(body)) and is_json(body) for body in bodies):
        return False
    # Inside quotes, \n belongs to JSON or to code.
    return any("\\n" in _ESCAPE.findall(_IN_QUOTES.sub("", body)) for body in bodies)
