"""The rules for the transitions that malformed output takes.

Whatever is unsure is resolved so that no text is lost and no reasoning becomes an answer.
"""

from harmony.chat import Role
from harmony.chat.content import CHANNELS
from harmony.parse.body import OpenMessage
from harmony.parse.boundaries import PROSE_LENGTH, Split, is_cut_header, leading_prose, split_header
from harmony.parse.header import CHANNEL_MARK, Header, ParsedHeader, Repair, UnsettledField
from harmony.parse.machine import SLICE, TOKEN_INPUTS, Input, Machine, PendingHeader, Step
from harmony.parse.repairs import JUNK, REPAIR_RULES
from harmony.parse.spelling import quoted
from harmony.tokens import (
    CALL,
    CHANNEL,
    END_OF_TEXT,
    MESSAGE,
    RETURN,
    SPECIAL_IDS,
    SPECIAL_SHAPE,
    SPELLINGS,
    START,
    STOP_TOKENS,
)

# A header is looked at for prose at fixed lengths, so the result never depends on how input is cut.
_FIRST_LOOK = 32
_SHORTEST_CUT_TOKEN = len("<|x")
_PEOPLE = (Role.SYSTEM, Role.DEVELOPER, Role.USER)

_MISSING_START = Repair("missing-start", "The message did not begin with <|start|>.")
_MISSING_MESSAGE = Repair("missing-message", "No <|message|> parted the header from the text.")
_MISSING_END = Repair("missing-end", "The next message began before this one was closed.")
_MISSING_HEADER = Repair("missing-header", "This text has no header.")
_CUT_SHORT = Repair("cut-in-body", "The output ended before this message was closed.")
_BROKEN_UTF8 = Repair("broken-utf8", "Bytes that are not UTF-8 were replaced with U+FFFD.")
QUOTED = Repair("quoted-token", "A control token between backticks was kept as text.")
STRIPPED = Repair(
    "stripped-tokens",
    "The control tokens are missing, as when a server skips special tokens; "
    "the message was found by its channel's name.",
)

# Some engines end a turn with `<|endoftext|>`, which the reference takes for text.
RECOVERING_INPUTS = TOKEN_INPUTS | {END_OF_TEXT: Input.STOP}


# Between messages


def begin_header(machine: Machine, token: str) -> None:
    """Inside a body, the open message stays open until this proves to be a header."""
    if machine.message and machine.log.header:
        machine.message.flush()
    machine.header = PendingHeader(machine.position, START)
    machine.position += len(token)
    machine.given_role = None


def assume_start(machine: Machine, token: str) -> list[Step]:
    machine.header = PendingHeader(machine.position, None)
    return [_again(token)]


def assume_start_of_text(machine: Machine, text: str) -> list[Step]:
    machine.header = PendingHeader(machine.position, None)
    return [(Input.TEXT, text)]


def drop_stray_stop(machine: Machine, stop: str) -> None:
    sentence = f"{stop} closes no message of its own, and was dropped."
    _pass_over(machine, stop, Repair("stray-token", sentence))
    machine.given_role = None


def drop_cut_token(machine: Machine, text: str) -> None:
    sentence = f"The output ended inside a control token: {quoted(text)}."
    _pass_over(machine, text, Repair("cut-in-token", sentence))


def report_broken_text(machine: Machine, text: str) -> list[Step]:
    machine.log.report(_BROKEN_UTF8, machine.position, machine.position + 1)
    return [(Input.TEXT, text[0]), *([(Input.BROKEN_TEXT, text[1:])] if text[1:] else [])]


# In a header


def add_to_header(machine: Machine, text: str) -> None:
    machine.header.add(text)
    machine.position += len(text)


def watch_for_prose(machine: Machine, text: str) -> list[Step]:
    """A long run of prose is a body that lost its `<|message|>`; seen early, it can be streamed."""
    header = machine.header
    last = header.last_look
    next_look = last + max(16, last // 4) if last else _FIRST_LOOK
    room = max(1, next_look - header.length)
    add_to_header(machine, text[:room])
    if header.length < next_look:
        return []
    header.last_look = header.length
    rest = [(Input.TEXT, text[room:])] if text[room:] else []
    found = _split(machine)
    if _continues_message(machine, found):
        return [(Input.FOUND_SLIP, ""), *rest] if len(found.body) >= PROSE_LENGTH else rest
    return [(Input.FOUND_BODY, ""), *rest] if found.is_surely_body else rest


def open_message(machine: Machine, token: str) -> None:
    """The header is whole. Prose at its start is a message that lost its own tokens."""
    _close_unended(machine)
    header = machine.header
    text = _with_given_up(machine, header.text)
    reading = machine.read_header(text, REPAIR_RULES)
    has_junk = any(repair.code == JUNK for repair in reading.repairs)
    follows_role = header.has_start or machine.given_role is not None
    if has_junk and (parts := leading_prose(text, header.has_start, follows_role)):
        prose, text = parts
        end = machine.position - len(text)
        _open_unmarked(machine, prose, CHANNEL)
        machine.log.append(_without_tokens(machine, prose.body))
        _close(machine, None, end)
        header.opener = None
        header.start = end
        reading = machine.read_header(text, REPAIR_RULES)
    _open(machine, reading, machine.position)
    machine.position += len(token)


def break_off_header(machine: Machine, ender: str) -> list[Step]:
    """Something other than `<|message|>` ends the header: save what text it holds."""
    then = _again(ender) if ender else (Input.END_OF_INPUT, "")
    verdict = _judge_header(machine, SPECIAL_IDS.get(ender))
    is_its_own_stop = SPECIAL_IDS.get(ender) in STOP_TOKENS and machine.header.text.strip()
    if verdict is Input.FOUND_NOTHING and is_its_own_stop:
        return [(verdict, ender)]
    return [(verdict, ender), then]


def cut_header_in_token(machine: Machine, text: str) -> list[Step]:
    header = machine.header
    holds_prose = header.text.strip() and not is_cut_header(_split(machine), header.has_start)
    if holds_prose and len(text) < _SHORTEST_CUT_TOKEN:
        return [(Input.TEXT, text)]
    return [(_judge_header(machine, None), ""), (Input.CUT_TOKEN, text)]


def take_header_for_prose(machine: Machine, token: str) -> list[Step]:
    """Only prose quotes a token."""
    is_slip = _continues_message(machine, _split(machine))
    return [(Input.FOUND_SLIP if is_slip else Input.FOUND_BODY, ""), (Input.QUOTED_TOKEN, token)]


def open_unmarked_message(machine: Machine, ender: str) -> list[Step]:
    found = _split(machine)
    _close_unended(machine)
    _open_unmarked(machine, found, SPECIAL_IDS.get(ender))
    return _read_again(machine, found.body)


def resume_message(machine: Machine, _ender: str) -> list[Step]:
    header = machine.header
    opener = SPELLINGS[START] if header.has_start else CHANNEL_MARK
    machine.log.report(_dropped_from_body(opener), header.start, header.start + len(opener))
    return _read_again(machine, opener + header.text.removeprefix(opener))


def give_up_header(machine: Machine, ender: str) -> None:
    header = machine.header
    text = header.text
    repair = None
    if _is_stray_word(machine):
        repair = Repair("stray-word", f"{quoted(text)} stood between messages, and was dropped.")
    elif text.strip() or header.has_start:
        machine.given_up = _with_given_up(machine, text)[-SLICE:]
        asks_for_a_reply = machine.in_transcript and text.strip().isalpha()
        if ender:
            repair = Repair("unfinished-header", f"{ender} broke off the header {quoted(text)}.")
        elif not asks_for_a_reply:
            sentence = f"The output ended inside a header, {quoted(text)}, which was dropped."
            repair = Repair("cut-in-header", sentence)
    elif text and ender:
        repair = Repair("stray-space", "White space between messages was dropped.")
    _close_unended(machine)
    if repair:
        machine.log.report(repair, header.start, machine.position)
    if SPECIAL_IDS.get(ender) in STOP_TOKENS and text.strip():
        machine.position += len(ender)
        machine.given_role = None


# In a body


def add_to_body(machine: Machine, text: str) -> list[Step]:
    following = _message(machine).add(text)
    machine.position += len(text) - len(following)
    return [(Input.FOUND_END, ""), (Input.TEXT, following)] if following else []


def judge_token_in_body(machine: Machine, token: str) -> list[Step]:
    log = machine.log
    message = _message(machine)
    assert log.header is not None
    message.flush()
    if log.header.role != Role.ASSISTANT and not log.is_held:
        log.append(token)  # In a logged prompt, this is someone's own text.
        sentence = f"{token} stands inside the message, and was kept as text."
        _pass_over(machine, token, Repair("token-in-body", sentence))
        return []
    if token == CHANNEL_MARK:
        return [(Input.FOUND_HEADER, ""), (Input.CHANNEL, token)]
    is_short = machine.position - message.header_span[1] < _FIRST_LOOK
    if token == SPELLINGS[MESSAGE] and not log.header.channel and is_short and log.body in CHANNELS:
        return [(Input.FOUND_HEADER, log.body), (Input.MESSAGE, token)]
    _pass_over(machine, token, _dropped_from_body(token))
    return []


def suspect_header(machine: Machine, text_already_read: str) -> None:
    machine.header = PendingHeader(machine.position, CHANNEL)
    machine.header.add(text_already_read)


def keep_quoted_token(machine: Machine, token: str) -> None:
    _message(machine).flush()
    machine.log.append(token)
    _pass_over(machine, token, QUOTED)


def cut_body_in_token(machine: Machine, text: str) -> list[Step]:
    if len(text) < _SHORTEST_CUT_TOKEN:
        return [(Input.TEXT, text)]
    drop_cut_token(machine, text)
    return []


def close_message(machine: Machine, stop: str) -> None:
    token = SPECIAL_IDS.get(stop)
    if token == END_OF_TEXT:
        drop_stray_stop(machine, stop)
        token = RETURN
    else:
        machine.position += len(stop)
    _close(machine, token, machine.position)


def close_cut_message(machine: Machine, _text: str) -> None:
    if not _message(machine).is_stripped:
        machine.log.report(_CUT_SHORT, machine.position, machine.position)
    _close(machine, None, machine.position)


# What a header that has no `<|message|>` holds


def _split(machine: Machine) -> Split:
    return split_header(machine.header.text, machine.header.has_start)


def _judge_header(machine: Machine, ender: int | None) -> Input:
    found = _split(machine)
    is_cut = ender is None and is_cut_header(found, machine.header.has_start)
    if is_cut or (ender != RETURN and _is_stray_word(machine)):
        return Input.FOUND_NOTHING
    if _continues_message(machine, found):
        return Input.FOUND_SLIP
    if _without_tokens(machine, found.body).strip() or found.is_result:
        return Input.FOUND_BODY
    if found.has_recipient:
        is_empty_message = ender == CALL and not found.header.endswith((".", "="))
    else:
        is_empty_message = found.has_channel and ender in STOP_TOKENS
    return Input.FOUND_BODY if is_empty_message else Input.FOUND_NOTHING


def _is_stray_word(machine: Machine) -> bool:
    """A channel's name on its own, after a message: the model began a header and began again."""
    header = machine.header
    return header.opener is None and bool(machine.log.previous) and header.text.strip() in CHANNELS


def _continues_message(machine: Machine, found: Split) -> bool:
    """Whether the token that seemed to begin a header was only a slip inside a body."""
    open_header = machine.log.header
    if open_header is None or found.has_recipient:
        return False
    if machine.header.opener == CHANNEL:
        turns_to_answer = open_header.channel == "analysis" and bool(found.body)
        return not (turns_to_answer and found.header == CHANNEL_MARK + "final")
    return bool(found.body) and not found.has_channel


def _with_given_up(machine: Machine, text: str) -> str:
    """A header that a stray token broke off goes on, unless a new author follows."""
    earlier = machine.given_up
    machine.given_up = ""
    has_author = machine.header.has_start or text.startswith("assistant")
    starts_anew = text[:1].isalpha() and has_author and not earlier.endswith((".", "=", ">"))
    return text if starts_anew else earlier + text


# Opening and closing messages


def _open(
    machine: Machine, reading: ParsedHeader, header_end: int, found: Split | None = None
) -> None:
    header = machine.header
    is_stripped = found is not None and found.is_stripped
    machine.message = OpenMessage(machine.log, reading, (header.start, header_end), is_stripped)
    has_header = found is None or (bool(found.fields) and not is_stripped)
    lacks_start = has_header and not header.has_start and machine.given_role is None
    for repair in (_MISSING_START,) * lacks_start + reading.repairs:
        machine.log.report(repair, *_place_of(machine, repair.culprit))
    machine.in_transcript |= reading.header.role in _PEOPLE
    machine.given_role = None
    machine.given_up = ""


def _open_unmarked(machine: Machine, found: Split, ender: int | None) -> None:
    after_reasoning = machine.context.after_reasoning
    if found.fields:
        reading = machine.read_header(found.header, REPAIR_RULES)
        repairs = (STRIPPED,) if found.is_stripped else (*reading.repairs, _MISSING_MESSAGE)
        # Right after reasoning that real tokens framed, "final" may be one of its words.
        after_framed = after_reasoning and not _message(machine).is_stripped
        is_unframed = found.is_stripped or machine.header.opener == CHANNEL
        if is_unframed and after_framed and not found.has_recipient:
            reading = reading._replace(unsettled=UnsettledField.CHANNEL)
    else:
        # Text after reasoning is more of it, unless it ends the turn.
        goes_on = after_reasoning and ender not in (RETURN, END_OF_TEXT, None)
        header = Header(machine.given_role or Role.ASSISTANT)
        reading = ParsedHeader(
            header, (), UnsettledField.CHANNEL if goes_on else UnsettledField.RECIPIENT
        )
        repairs = (_MISSING_HEADER,)
    header_end = max(machine.header.start, machine.position - len(found.body))
    _open(machine, reading._replace(repairs=repairs), header_end, found)


def _close_unended(machine: Machine) -> None:
    if machine.log.header:
        start = machine.header.start
        machine.log.report(_MISSING_END, start, start)
        _close(machine, None, start)


def _close(machine: Machine, stop: int | None, end: int) -> None:
    _message(machine).close(stop, end, machine.context)


def _message(machine: Machine) -> OpenMessage:
    assert machine.message is not None
    return machine.message


def _again(token: str) -> Step:
    """The input that a token came as, for the next state to take."""
    return RECOVERING_INPUTS[SPECIAL_IDS[token]], token


def _read_again(machine: Machine, body: str) -> list[Step]:
    body = _without_tokens(machine, body)
    machine.position -= len(body)
    return [(Input.TEXT, body)] if body else []


def _without_tokens(machine: Machine, body: str) -> str:
    header = machine.log.header
    return body if header and header.role in _PEOPLE else SPECIAL_SHAPE.sub("", body)


def _place_of(machine: Machine, culprit: str) -> tuple[int, int]:
    """The last place of some text in the open message's header; failing that, the header."""
    start, end = _message(machine).header_span
    text = machine.header.text
    origin = machine.position - len(text)
    at = text.rfind(culprit, max(0, start - origin), end - origin) if culprit else -1
    return (start, end) if at < 0 else (origin + at, origin + at + len(culprit))


def _pass_over(machine: Machine, text: str, repair: Repair) -> None:
    machine.log.report(repair, machine.position, machine.position + len(text))
    machine.position += len(text)


def _dropped_from_body(token: str) -> Repair:
    return Repair("stray-token", f"{token} stood inside the message's text, and was dropped.")
