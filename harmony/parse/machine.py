"""The state machine: what it remembers, and the loop that walks a table of transitions.

Input is text and control tokens; how the text is cut changes nothing. The tables are in
`harmony.parse.transitions`.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, IntEnum, auto

from harmony import tokens
from harmony.chat import Role
from harmony.chat.message import is_call
from harmony.parse.body import OpenMessage
from harmony.parse.header import Context, HeaderRules, ParsedHeader, read_header
from harmony.parse.log import MessageLog
from harmony.parse.recipients import DeclaredTools

# Rules hand back the text that they leave, so slices keep the copying linear.
SLICE = 4096
_MAX_REMEMBERED_HEADERS = 256


class StreamState(Enum):
    EXPECT_START = "ExpectStart"
    HEADER = "Header"
    CONTENT = "Content"

    __hash__ = object.__hash__  # Enum's own is written in Python, and this is a key at each token.


class Input(IntEnum):
    TEXT = auto()
    BROKEN_TEXT = auto()  # The U+FFFD that stand for bytes that are not UTF-8.
    START = auto()
    CHANNEL = auto()
    MESSAGE = auto()
    STOP = auto()
    OTHER_TOKEN = auto()
    QUOTED_TOKEN = auto()  # In text, between backticks.
    CUT_TOKEN = auto()  # Text ends in what may be the start of a token's spelling.
    END_OF_INPUT = auto()
    # The rest are what a rule concludes, and feeds back.
    FOUND_BODY = auto()  # What was read as a header goes on as a body, with no `<|message|>`.
    FOUND_SLIP = auto()  # What was read as a header is more of the open message.
    FOUND_NOTHING = auto()  # A header ended, and holds no text.
    FOUND_HEADER = auto()  # A header may begin here, inside a body.
    FOUND_END = auto()  # In stripped output, the next message begins here.


# Looking a member up on its enum takes as long as a call.
_TEXT = Input.TEXT
_CONTENT = StreamState.CONTENT

TOKEN_INPUTS = dict.fromkeys(tokens.SPELLINGS, Input.OTHER_TOKEN) | {
    tokens.START: Input.START,
    tokens.CHANNEL: Input.CHANNEL,
    tokens.MESSAGE: Input.MESSAGE,
    **dict.fromkeys(tokens.STOP_TOKENS, Input.STOP),
}

# An input with its text; a token's text is its spelling.
Step = tuple[Input, str]
# A rule does a transition's work, and may return steps to take next.
Rule = Callable[["Machine", str], Sequence[Step] | None]
Table = Mapping[StreamState, Mapping[Input, tuple[Rule, StreamState]]]


class PendingHeader:
    """The text since a header began. `opener` is the token that began it, if one did."""

    def __init__(self, start: int, opener: int | None) -> None:
        self.start = start
        self.opener = opener
        self.length = 0
        self.last_look = 0  # Its length when it was last looked at for prose.
        self.is_broken = False
        self._pieces: list[str] = []

    @property
    def has_start(self) -> bool:
        return self.opener == tokens.START

    @property
    def text(self) -> str:
        if len(self._pieces) > 1:
            self._pieces = ["".join(self._pieces)]
        return self._pieces[0] if self._pieces else ""

    def add(self, text: str) -> None:
        self._pieces.append(text)
        self.length += len(text)


class Machine:
    def __init__(self, table: Table, role: Role | None, dialect: str, tools: DeclaredTools) -> None:
        self.log = MessageLog()
        self.state = StreamState.HEADER if role else StreamState.EXPECT_START
        self.given_role = role
        self.position = 0  # Characters read, with control tokens spelt out.
        self.header = PendingHeader(0, None)
        self.message: OpenMessage | None = None  # With repairs: the open message, or the last.
        self.in_transcript = False
        self.given_up = ""  # A header that a stray token broke off, which may yet go on.
        self._table = table
        self._dialect = dialect
        self._tools = tools
        self._readings: dict[tuple[str, Context], ParsedHeader] = {}

    def accepts(self, kind: Input) -> bool:
        return kind in self._table[self.state]

    def take(self, kind: Input, text: str = "") -> None:
        """Follow the table from an input that it `accepts`, and on through what that leads to."""
        if kind is _TEXT and self.passes_text_through:  # By far the most common transition.
            self.position += len(text)
            self.log.append(text)
            return
        steps = [(kind, text)]
        while steps:
            kind, text = steps.pop()
            if len(text) > SLICE and not self.passes_text_through:
                starts = reversed(range(0, len(text), SLICE))
                steps += [(kind, text[start : start + SLICE]) for start in starts]
                continue
            rule, next_state = self._table[self.state][kind]
            following = rule(self, text)
            self.state = next_state
            if following:
                steps += reversed(following)

    @property
    def passes_text_through(self) -> bool:
        """Whether text would now go straight into the open message and change nothing else."""
        return self.state is _CONTENT and (
            self.message is None or self.message.takes_text_as_it_comes
        )

    def is_in_answer(self) -> bool:
        """Whether the open message is the model's own answer, not one in a prompt."""
        header = self.log.header
        return header is not None and header.channel == "final" and not self.in_transcript

    @property
    def context(self) -> Context:
        last = self.log.previous
        return Context(
            self._tools,
            self._dialect,
            self.given_role,
            self.header.has_start,
            self.in_transcript,
            after_reasoning=last is not None and last.channel == "analysis" and not last.recipient,
            after_call=last is not None
            and (last.role == Role.TOOL or is_call(last.role, last.recipient)),
            is_first=last is None,
        )

    def read_header(self, text: str, rules: HeaderRules) -> ParsedHeader:
        key = text, self.context
        if key not in self._readings:
            if len(self._readings) >= _MAX_REMEMBERED_HEADERS:
                self._readings.clear()
            self._readings[key] = read_header(*key, rules)
        return self._readings[key]
