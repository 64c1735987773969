"""A message that is being repaired: holds back text while its header is in doubt, and settles
that doubt once the message has ended. The stop token decides."""

from harmony.chat import Role
from harmony.chat.message import is_call
from harmony.parse.boundaries import StrippedBody
from harmony.parse.header import Context, Header, ParsedHeader, Repair, UnsettledField
from harmony.parse.log import MessageLog
from harmony.parse.spelling import quoted
from harmony.tokens import CALL, END, RETURN, SPELLINGS

Verdict = tuple[Header, Repair | None]


class OpenMessage:
    def __init__(
        self,
        log: MessageLog,
        reading: ParsedHeader,
        header_span: tuple[int, int],
        is_stripped: bool,
    ) -> None:
        self.header_span = header_span
        self.is_stripped = is_stripped
        self._log = log
        self._reading = reading
        self._awaits_first_text = reading.unsettled is not None
        self._stripped = StrippedBody(reading.header) if is_stripped else None
        log.open(reading.header, header_span[0], hold=reading.unsettled is not None)

    @property
    def takes_text_as_it_comes(self) -> bool:
        return not (self._log.is_held or self.is_stripped)

    def add(self, text: str) -> str:
        """Returns the text that belongs to the next message, if stripped output holds one."""
        text, following = self._stripped.split(text) if self._stripped else (text, "")
        self._log.append(text)
        if self._awaits_first_text and text.strip():
            self._awaits_first_text = False
            # Commentary that does not start as arguments do is no call, whatever will close it.
            reading = self._reading
            might_call = reading.possible_tool or _looks_like_arguments(text)
            if reading.unsettled is UnsettledField.RECIPIENT and not might_call:
                self._log.release(reading.header)
        return following

    def flush(self) -> None:
        if self._stripped:
            self._log.append(self._stripped.take_tail())

    def close(self, stop: int | None, end: int, context: Context) -> None:
        log = self._log
        header = self._reading.header
        unsettled = self._reading.unsettled
        self.flush()
        if unsettled and log.is_held:
            header, repair = _SETTLE[unsettled](self._reading, log.body, stop, context)
            if repair:
                log.report(repair, *self.header_span)
            log.release(header)
        if stop and (fault := _stop_fault(header, stop)):
            repair = Repair("wrong-stop-token", f"{fault}; it ends with {SPELLINGS[stop]}.")
            log.report(repair, end - len(SPELLINGS[stop]), end)
        log.close(stop, end)


def _settle_author(
    reading: ParsedHeader, _body: str, stop: int | None, context: Context
) -> Verdict:
    """A name in the role's place starts a tool's result, or is the model's slip."""
    header = reading.header
    name = header.name or ""
    recipient = header.recipient
    if recipient == "assistant":
        is_result = stop != CALL and (stop != RETURN or header.channel != "final")
        recipient = None
    else:
        is_expected = header.content_type is None if context.is_first else context.after_call
        is_result = stop not in (CALL, RETURN) and (context.in_transcript or is_expected)
    if is_result:
        return header, None
    header = header._replace(role=Role.ASSISTANT, name=None, recipient=recipient)
    if header.channel == "final" or not (stop == CALL or context.tools.is_tool_name(name)):
        return header, Repair("malformed-role", f'{quoted(name)} was read as "assistant".')
    recipient = context.tools.resolve(recipient or name, header.channel) or name
    return header._replace(recipient=recipient), Repair(
        "tool-as-role", f"The tool {quoted(name)} stood in the place of the role; this is a call."
    )


def _settle_final_call(
    reading: ParsedHeader, body: str, stop: int | None, context: Context
) -> Verdict:
    header = reading.header
    if stop == RETURN and not _looks_like_arguments(body):
        return header._replace(recipient=None), Repair(
            "malformed-recipient",
            f"An answer has no recipient; {SPELLINGS[RETURN]} closes this one.",
        )
    if context.in_transcript:
        return header, None
    return header._replace(channel="commentary"), Repair(
        "call-on-final", "The call stood on the final channel, and was read as commentary."
    )


def _settle_recipient(
    reading: ParsedHeader, body: str, stop: int | None, context: Context
) -> Verdict:
    tool = reading.possible_tool or (context.tools.only if _looks_like_arguments(body) else None)
    if stop != CALL or not tool:
        return reading.header, None
    recipient = context.tools.resolve(tool, "commentary") or tool
    return reading.header._replace(channel="commentary", recipient=recipient), Repair(
        "missing-recipient",
        f"The call has no recipient, and was read as one to {quoted(recipient)}.",
    )


def _settle_channel(
    reading: ParsedHeader, body: str, stop: int | None, context: Context
) -> Verdict:
    header, repair = _settle_recipient(reading, body, stop, context)
    if repair:
        return header, repair
    if stop == RETURN:
        channel = "final"
        reason = f"an answer, since {SPELLINGS[RETURN]} closes it"
    elif stop == CALL and _looks_like_arguments(body):
        channel = "commentary"
        reason = f"commentary, since {SPELLINGS[CALL]} closes it"
    else:
        channel = "analysis"
        reason = "reasoning, since nothing marks it as an answer"
    return header._replace(channel=channel), Repair(
        "inferred-channel", f"The message has no clear channel, and was read as {reason}."
    )


_SETTLE = {
    UnsettledField.AUTHOR: _settle_author,
    UnsettledField.ANSWER_OR_CALL: _settle_final_call,
    UnsettledField.RECIPIENT: _settle_recipient,
    UnsettledField.CHANNEL: _settle_channel,
}


def _looks_like_arguments(body: str) -> bool:
    return body.lstrip().startswith("{")


def _stop_fault(header: Header, stop: int) -> str | None:
    """Why a stop token does not fit its message. The header still counts."""
    if is_call(header.role, header.recipient):
        return None if stop == CALL else f"A call should end with {SPELLINGS[CALL]}"
    if header.role != Role.ASSISTANT and stop != END:
        return f"Only the assistant ends a message with anything but {SPELLINGS[END]}"
    if stop == CALL and header.recipient is None:
        return "A message with no recipient is no call, and should not end as one"
    if stop == RETURN and header.channel == "analysis":
        return "Reasoning ended the turn with no answer, and stays reasoning"
    return None
