"""`StreamableParser`: feeds tokens or text to the state machine, and shows its state."""

from collections.abc import Iterable
from operator import index
from typing import Any, Protocol

from harmony.bpe.codec import Codec
from harmony.bpe.vocabulary import as_list, find_specials
from harmony.chat import Message, Role
from harmony.errors import HarmonyError
from harmony.limits import check_input_size
from harmony.parse.events import Diagnostic, StreamEvent, TextDelta
from harmony.parse.inputs import ByteReader, TextReader
from harmony.parse.log import MessageLog
from harmony.parse.machine import TOKEN_INPUTS, Input, Machine, StreamState
from harmony.parse.quotes import Item, Quoted, QuoteFilter
from harmony.parse.recipients import DeclaredTools, Tools
from harmony.parse.recovery import RECOVERING_INPUTS
from harmony.parse.transitions import RECOVERING, STRICT
from harmony.tokens import FIRST_SPECIAL, SPELLINGS, START


class Encoding(Protocol):
    _codec: Codec

    @property
    def dialect(self) -> str: ...

    @property
    def schemas(self) -> str: ...


class StreamableParser:
    """Parses output as it comes.

    `process` takes a token and updates the attributes, as in the reference. `feed` takes tokens
    or text and returns events. With `strict=False`, malformed output is repaired, and each repair
    is in `diagnostics`.
    """

    def __init__(
        self,
        encoding: Encoding,
        role: Role | None,
        *,
        strict: bool = True,
        tools: Tools | None = None,
    ) -> None:
        role = None if role is None else Role(role)
        self._codec = encoding._codec
        self._spellings = self._codec.vocabulary.spellings
        self._strict = strict
        table, self._inputs = (STRICT, TOKEN_INPUTS) if strict else (RECOVERING, RECOVERING_INPUTS)
        declared = DeclaredTools(None if strict else tools)
        self._machine = Machine(table, role, encoding.dialect, declared)
        self._quotes = QuoteFilter(self._machine.is_in_answer)
        self._bytes = ByteReader(self._machine)
        self._text = TextReader()
        self._was_fed_text = False
        self._tokens: list[int] = []
        # Plain tokens in a body skip the machine, which catches up on `_tokens[_read:]` later.
        self._read = 0
        self._skips_below = 0
        self._state_start = 0

        self.state = self._machine.state
        self.last_content_delta: str | None = None
        self.current_role = role
        self.current_channel: str | None = None
        self.current_recipient: str | None = None
        self.current_content_type: str | None = None

    def process(self, token: int) -> "StreamableParser":
        if 0 <= token < self._skips_below:
            spelling = self._spellings[token]
            try:
                self.last_content_delta = (
                    spelling if spelling.isascii() else spelling.encode("latin-1").decode()
                )
            except UnicodeDecodeError:
                pass  # Part of a character.
            else:
                self._tokens.append(token)
                return self
        self.feed(index(token))
        return self

    def process_eos(self) -> "StreamableParser":
        self.finish()
        return self

    def feed(self, piece: int | Iterable[int] | str) -> list[StreamEvent]:
        """Take a token, several, or text with its control tokens spelt out and cut anywhere."""
        self._catch_up()
        try:
            if isinstance(piece, str):
                self._feed_text(piece)
            elif isinstance(piece, Iterable):
                self._feed_tokens(as_list(piece))
            else:
                self._feed_tokens([index(piece)])
        finally:
            events = self._publish()
        return events

    def finish(self) -> list[StreamEvent]:
        """The output has ended: release what was held back, and close an open message."""
        self._catch_up()
        try:
            self._bytes.flush()
            self._end_text(Input.CUT_TOKEN)
            self._machine.take(Input.END_OF_INPUT)
        finally:
            events = self._publish()
        return events

    @property
    def messages(self) -> list[Message]:
        return self._machine.log.messages.copy()

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return self._machine.log.diagnostics.copy()

    @property
    def tokens(self) -> list[int]:
        """Every token fed so far. Text that was fed is not among them."""
        return self._tokens.copy()

    @property
    def current_content(self) -> str:
        return self._log.body

    @property
    def state_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {"state": self.state.value}
        header = self._log.header
        if self.state is StreamState.HEADER:
            data["header_tokens"] = self._tokens[self._state_start :]
        elif self.state is StreamState.CONTENT and header:
            name = {} if header.name is None else {"name": header.name}
            data["header"] = {
                "author": {"role": header.role.value, **name},
                "recipient": header.recipient,
                "channel": header.channel,
                "content_type": header.content_type,
            }
            data["content_tokens"] = self._content_tokens()
        return data

    @property
    def _log(self) -> MessageLog:
        self._catch_up()
        return self._machine.log

    def _catch_up(self) -> None:
        if self._read < len(self._tokens):
            skipped = self._tokens[self._read :]
            self._read = len(self._tokens)
            self._bytes.read(self._codec.vocabulary.decode_bytes(skipped))
            self._machine.log.events.clear()

    def _feed_text(self, piece: str) -> None:
        check_input_size(len(piece), "The text", "characters")
        self._bytes.flush()
        self._was_fed_text = True
        items = self._text.read(piece)
        self._take_items(items if self._strict else self._quotes.read(items))

    def _take_items(self, items: Iterable[Item]) -> None:
        machine = self._machine
        for item in items:
            if isinstance(item, str):
                self._take_text(Input.TEXT, item)
            elif isinstance(item, Quoted):
                machine.take(Input.QUOTED_TOKEN, SPELLINGS[item.token])
            elif machine.accepts(self._inputs[item]):
                machine.take(self._inputs[item], SPELLINGS[item])
            else:
                self._take_text(Input.TEXT, SPELLINGS[item])

    def _take_text(self, kind: Input, text: str) -> None:
        if self._strict and not self._machine.accepts(kind):
            raise _unexpected(self._codec.encode(text[:64], "all", ())[0])
        self._machine.take(kind, text)

    def _end_text(self, unfinished_as: Input) -> None:
        """No more text follows, for now: release what waited for it."""
        self._was_fed_text = False
        self._take_items(self._quotes.read((), final=True))
        if unfinished := self._text.take_pending():
            self._take_text(unfinished_as, unfinished)

    def _feed_tokens(self, tokens: list[int]) -> None:
        if self._was_fed_text:
            self._end_text(Input.TEXT)
        offset = len(self._tokens)
        specials = find_specials(tokens, offset)
        self._tokens += tokens
        self._read = len(self._tokens)
        machine = self._machine
        start = 0
        for at in specials:
            kind = self._inputs[tokens[at]]
            if machine.accepts(kind):
                self._feed_as_text(tokens, start, at)
                self._bytes.flush()
                before = machine.state
                start = at + 1
                machine.take(kind, SPELLINGS[tokens[at]])
                if machine.state is not before:
                    self._state_start = offset + start
        self._feed_as_text(tokens, start, len(tokens))

    def _feed_as_text(self, tokens: list[int], start: int, end: int) -> None:
        if start < end:
            if self._strict and not self._machine.accepts(Input.TEXT):
                raise _unexpected(tokens[start])
            data = self._codec.vocabulary.spell(tokens, start, end)
            if self._strict and len(tokens) == 1:
                self._bytes.read_like_reference(data)
            else:
                self._bytes.read(data)

    def _publish(self) -> list[StreamEvent]:
        """Update the attributes from the machine, and hand over its events."""
        machine = self._machine
        log = machine.log
        events = log.events
        log.events = []
        deltas = [event for event in events if type(event) is TextDelta]
        header = log.header
        self.last_content_delta = None
        if deltas and (header or not self._strict):
            last = deltas[-1].index
            self.last_content_delta = "".join(delta.text for delta in deltas if delta.index == last)
            if last < len(log.messages):  # Text that was held back until its message ended.
                header = log.headers[last]
        self.state = machine.state
        self.current_role = header.role if header else machine.given_role
        self.current_channel = header.channel if header else None
        self.current_recipient = header.recipient if header else None
        self.current_content_type = header.content_type if header else None
        is_idle = not (self._bytes.pending or self._was_fed_text)
        in_step = header is log.header and machine.passes_text_through
        self._skips_below = FIRST_SPECIAL if is_idle and in_step else 0
        return events

    def _content_tokens(self) -> list[int]:
        """The reference encodes each delta again, so these need not be the tokens that were fed."""
        replay = Machine(STRICT, Role.ASSISTANT, "reference", DeclaredTools(None))
        replay.take(Input.MESSAGE)
        reader = ByteReader(replay)
        for token in self._tokens[self._state_start :]:
            reader.read_like_reference(self._spellings[token].encode("latin-1"))
        deltas = [event.text for event in replay.log.events if type(event) is TextDelta]
        if "".join(deltas) != self._log.body:
            deltas = [self._log.body]
        return [token for text in deltas for token in self._codec.encode_ordinary(text)]


def _unexpected(token: int) -> HarmonyError:
    return HarmonyError(f"Unexpected token {token} while expecting start token {START}")
