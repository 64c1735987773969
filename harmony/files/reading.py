"""What a reader is given beside its row, and what it gives back."""

from collections.abc import Callable
from typing import NamedTuple

from harmony.chat import Conversation
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputWarning
from harmony.loading import restore_encoding
from harmony.parse import Diagnostic
from harmony.wire.requests.declarations import Declarations
from harmony.wire.requests.history import History


class ReadOptions(NamedTuple):
    keep_reasoning: bool = False
    # A rendered prompt is read so that it renders to the same text under these.
    dialect: str = "reference"
    schemas: str = "auto"

    @property
    def encoding(self) -> HarmonyEncoding:
        """Over the vocabulary that is already loaded, so that a browser need not wait for it."""
        return restore_encoding("pure", self.dialect, self.schemas)


class Reading(NamedTuple):
    """A conversation, the name of the shape that it was read as, and what reading it cost."""

    conversation: Conversation
    shape: str = ""
    losses: tuple[InputWarning, ...] = ()
    repairs: tuple[Diagnostic, ...] = ()  # Of a rendered prompt.
    # The rest is for training.
    untaught: frozenset[int] = frozenset()  # The indexes of the messages not to be learnt.
    rejected: Conversation | None = None  # The worse of a pair; `conversation` is the chosen.
    label: bool | None = None  # Whether an unpaired answer is a good one.
    is_prompt_only: bool = False

    @property
    def warnings(self) -> list[InputWarning]:
        """The losses and the repairs, each as a sentence with its place."""
        repairs = (
            InputWarning(f"character {r.start}: {r.message}", message_index=r.message_index)
            for r in self.repairs
        )
        return [*self.losses, *repairs]


def read_with(
    fill: Callable[[History], object], options: ReadOptions, *, is_log: bool = False
) -> Reading:
    history = History(Declarations())
    history.declared.is_log = is_log
    fill(history)
    conversation = history.conversation(options.keep_reasoning)
    losses = tuple(history.declared.warnings)
    return Reading(conversation, losses=losses, untaught=history.untaught_in(conversation))
