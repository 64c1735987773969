"""Takes a number, a choice's letter or a short text out of a reply. It never guesses.

A reply states its answer by marking it: as its "final answer", in a box, or after "Answer:". The
first of those marks that it uses decides, and all its uses must agree. A reply with no mark must
hold just one candidate. In any other case, these functions give None.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from string import ascii_uppercase
from typing import TypeVar

T = TypeVar("T")

# After the label may come emphasis, a colon and a new line, in any order.
_STATEMENT = r"(?:[*_ \t]*(?:\bis\b|[:：=])[*_:\s]*|[*_ \t]*\n\s*)(?:(?:\\\[|\$\$)\s*)?(.{1,500})"
_FINAL_ANSWER = re.compile(rf"\bfinal answer{_STATEMENT}", re.IGNORECASE)
_ANSWER = re.compile(rf"\b(?:answer|correct (?:option|choice)){_STATEMENT}", re.IGNORECASE)
# GSM8K's mark. A heading in Markdown starts the same, but has words.
_HASHES = re.compile(r"(?m)^#### *([^a-zA-Z\n]+)\s*\Z")
_BOX = re.compile(r"\\(?:boxed|fbox) *\{")
_BOLD = re.compile(r"\*\*([^*\n]+)\*\*")
_SENTENCE_END = re.compile(r"(?<=[^\sA-Z][.!])\s")

_WRAPPER = re.compile(r"\\(?:text|textbf|mathbf|mathrm|mbox|boxed|fbox) *\{([^{}]*)\}")
_DECORATION = re.compile(r"\\[()\[\]]|\\displaystyle|\\left|\\right|\\?\$|\*\*|__|`")
_FRACTION = re.compile(r"\\[dt]?frac *\{ *(-?[0-9]+) *\} *\{ *([0-9]+) *\}")
_THOUSANDS_SPACE = re.compile(r"(?<=[0-9])(?:\{,\}|,\\!|\\,|[\u00a0\u2009\u202f])(?=[0-9]{3}\b)")
_NOT_THE_VALUE = re.compile(r"\^ *\{?\\circ\}?|\\?%|\\[,;! ]|[€£¥°]|(?<=[a-z])\^\{?[23]\}?")
_NUMBER = re.compile(
    r"(?<![\w.])(?P<sign>(?<![0-9)] )-)?"
    r"(?P<digits>(?:[0-9]{1,3}(?:,[0-9]{3}(?![0-9]))+|[0-9]+)(?:\.[0-9]+)?|\.[0-9]+)"
    r"(?:[eE](?P<exponent>[-+]?[0-9]{1,2})\b)?(?: ?/ ?(?P<divisor>0*[1-9][0-9]*))?"
    r"(?: (?P<scale>thousand|million|billion)\b)?"
)
_SCALES = {None: 1, "thousand": 10**3, "million": 10**6, "billion": 10**9}
# Beside a number, these make it part of an expression or a bound, or deny it.
_NOT_PLAIN = re.compile(
    r"\\[a-zA-Z]|[\^√π²³½¼¾<>≤≥]|sqrt|[0-9][kKMx]\b"
    r"|(?:\bnot|n't(?: be)?|\bthan|\bat (?:least|most)) -?[0-9]"
)
_MAX_DIGITS = 400

_LETTER = re.compile(r"(?i:option |choice )?[(\[]?([A-Z])(?:[)\].:,]|$|\s)(.*)", re.DOTALL)
_ANOTHER_LETTER = re.compile(r"[\s,)]*(?:or|and|&|/|,)?\s*(?:option )?\(?[A-Z](?:[).,]|$| or )")
_AFTER_A_LETTER = re.compile(r"\s*(?:$|[^a-z\s]|(?:because|since|as|is)\b)")
_IS_CORRECT = re.compile(r"(?<![\w'])\(?([A-Z])\)?\** is (?:the )?(?:correct|right)\b")


def take_number(reply: str) -> Fraction | None:
    stated = _marked(reply, _numbers_stated)
    if stated:
        return _only(stated)
    last_line = reply.strip().rpartition("\n")[2]
    candidates = _numbers_in(reply)
    if len(set(candidates)) > 1:
        emphasised = " and ".join(_BOLD.findall(last_line))
        return _only(_numbers_in(emphasised)) if emphasised else as_number(last_line)
    return _only(candidates)


def take_letter(reply: str, choices: Sequence[str]) -> str | None:
    """`choices` are the texts that go with the letters. Without them, A to J count."""
    stated = _marked(reply, lambda statement: _letters_stated(statement, choices))
    stated = stated or _IS_CORRECT.findall(reply)
    if stated:
        letter = _only(stated)
    else:
        lines = (_letter_alone(line, choices) for line in reply.splitlines())
        letter = _only([letter for letter in lines if letter])
    return letter if letter and letter in ascii_uppercase[: len(choices) or 10] else None


def take_text(reply: str) -> str | None:
    """What the reply marks as its answer, or else all of it."""
    stated = _marked(reply, lambda statement: [plain(statement)]) or [plain(reply)]
    if len({comparable(text or "") for text in stated}) > 1:
        return None
    return stated[0] or None


def as_number(text: str) -> Fraction | None:
    """The value of a text that is nothing but a number, however that is written."""
    found = _NUMBER.fullmatch(_plain_numbers(text).strip())
    return _value_of(found) if found else None


def plain(text: str) -> str:
    """Without emphasis, the marks of mathematics, and a closing full stop."""
    text = _WRAPPER.sub(r"\1", _WRAPPER.sub(r"\1", text))
    return _DECORATION.sub("", text).strip().removesuffix(".").strip()


def comparable(text: str) -> str:
    return "".join(plain(text).casefold().split())


def _marked(reply: str, read: Callable[[str], Sequence[T | None]]) -> list[T | None]:
    """What the uses of the reply's strongest mark say. None stands for one that is unclear."""
    marks = (
        _statements(_FINAL_ANSWER, reply),
        (*_boxes_in(reply), *_HASHES.findall(reply)),
        _statements(_ANSWER, reply),
    )
    for statements in marks:
        values = [value for statement in statements for value in read(statement)]
        if values:
            return values
    return []


def _statements(label: re.Pattern[str], reply: str) -> Iterator[str]:
    position = 0
    while found := label.search(reply, position):
        yield from list(_boxes_in(found[1])) or _SENTENCE_END.split(found[1])[:1]
        position = found.start(1)


def _boxes_in(text: str) -> Iterator[str]:
    position = 0
    while box := _BOX.search(text, position):
        depth = 1
        position = box.end()
        while depth and position < len(text):
            depth += {"{": 1, "}": -1}.get(text[position], 0)
            position += 1
        if not depth:
            yield text[box.end() : position - 1]


def _only(values: Sequence[T | None]) -> T | None:
    return values[0] if len(set(values)) == 1 else None


def _numbers_stated(statement: str) -> list[Fraction | None]:
    """Of an equation, its result. Of several numbers, those that are emphasised, if any are."""
    numbers = _numbers_in(statement)
    if len(set(numbers)) <= 1:
        return numbers
    emphasised = _numbers_in(" and ".join(_BOLD.findall(statement)))
    if emphasised:
        return emphasised
    if statement.count("=") == 1 and " or " not in statement:
        return _numbers_in(statement.partition("=")[2])
    return numbers


def _numbers_in(text: str) -> list[Fraction | None]:
    text = _plain_numbers(text)
    numbers = [_value_of(found) for found in _NUMBER.finditer(text)]
    return [*numbers, None] if numbers and _NOT_PLAIN.search(text) else numbers


def _plain_numbers(text: str) -> str:
    text = _FRACTION.sub(r"\1/\2", _THOUSANDS_SPACE.sub(",", text.replace("−", "-")))
    return _NOT_THE_VALUE.sub("", plain(text))


def _value_of(number: re.Match[str]) -> Fraction | None:
    if len(number[0]) > _MAX_DIGITS:
        return None
    value = Fraction(number["digits"].replace(",", "")) * _SCALES[number["scale"]]
    value *= Fraction(10) ** int(number["exponent"] or 0) / int(number["divisor"] or 1)
    return -value if number["sign"] else value


def _letters_stated(statement: str, choices: Sequence[str]) -> list[str | None]:
    text = plain(statement)
    letter = _letter_alone(text, choices)
    if letter:
        return [letter]
    found = _LETTER.match(text)
    if found is None:
        return []
    letter, rest = found.groups()
    if _ANOTHER_LETTER.match(rest) or _letter_of_text(rest, choices):
        return [None]
    # "A" and "I" are words too.
    is_word = letter in "AI" and text.startswith(f"{letter} ") and not _AFTER_A_LETTER.match(rest)
    return [] if is_word else [letter]


def _letter_alone(line: str, choices: Sequence[str]) -> str | None:
    """The letter of a line that holds just a letter, a choice's text, or the two together."""
    text = plain(line)
    found = _LETTER.fullmatch(text.upper() if len(text.strip("()")) == 1 else text)
    if found is None:
        return _letter_of_text(text, choices)
    letter, rest = found.groups()
    is_lettered = text.lstrip("([")[1:2] in (")", ".", "]")
    if not rest.strip() or _letter_of_text(rest, choices) == letter:
        return letter
    return letter if is_lettered and not choices else _letter_of_text(text, choices)


def _letter_of_text(text: str, choices: Sequence[str]) -> str | None:
    wanted = comparable(text.lstrip(" .:–—"))
    letters = zip(ascii_uppercase, choices, strict=False)
    return _only([letter for letter, choice in letters if comparable(choice) == wanted])
