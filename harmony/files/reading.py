"""What a reader is given beside its row, and what it gives back."""

from collections.abc import Iterable
from typing import NamedTuple

from harmony.chat import Conversation
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError, InputWarning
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
        """An encoding over the vocabulary that is loaded already, so a browser need not wait."""
        return restore_encoding("pure", self.dialect, self.schemas)


class Served(NamedTuple):
    """What a line of the worker's log says beyond its conversation."""

    # How many of the messages are the request's. The rest are the reply.
    history_length: int
    # The very ids, if the model was given Harmony. The reply's are None unless it is whole.
    prompt: list[int] | None
    reply: list[int] | None
    # Why the request failed.
    failure: str | None


class Reading(NamedTuple):
    """A conversation, the name of the shape that it was read as, and what reading it cost."""

    conversation: Conversation
    shape: str = ""
    losses: tuple[InputWarning, ...] = ()
    repairs: tuple[Diagnostic, ...] = ()  # Of a rendered prompt.
    # False for a log or a reply that has calls, but does not say which tools there were.
    knows_tools: bool = True
    # The rest is for training.
    untaught: frozenset[int] = frozenset()  # The indexes of the messages not to be learnt.
    cut_short: frozenset[int] = frozenset()  # Those of the messages that are not whole.
    objections: tuple[InputError, ...] = ()  # Why none of it may be learnt.
    rejected: Conversation | None = None  # The worse of a pair; `conversation` is the chosen.
    label: bool | None = None  # Whether an unpaired answer is a good one.
    is_prompt_only: bool = False
    served: Served | None = None

    @property
    def warnings(self) -> list[InputWarning]:
        """The losses and the repairs, each as a sentence with its place."""
        warnings = list(self.losses)
        for repair in self.repairs:
            text = f"character {repair.start}: {repair.message}"
            warnings.append(InputWarning(text, message_index=repair.message_index))
        return warnings

    def with_losses(self, losses: Iterable[InputWarning]) -> "Reading":
        return self._replace(losses=(*self.losses, *losses))

    def with_objections(self, objections: Iterable[InputError]) -> "Reading":
        return self._replace(objections=(*self.objections, *objections))

    def with_last_message_cut(self) -> "Reading":
        return self._replace(cut_short=self.cut_short | {len(self.conversation.messages) - 1})


def new_history(*, is_log: bool = False) -> History:
    """In a log, what Harmony cannot say is left out with a warning. Elsewhere it is refused."""
    return History(Declarations(is_log=is_log))


def reading_of(history: History, options: ReadOptions) -> Reading:
    declared = history.declared
    marked = history.marked_conversation(options.keep_reasoning)
    return Reading(
        marked.conversation,
        losses=tuple(declared.warnings),
        knows_tools=bool(declared.tools) or not declared.is_log,
        untaught=marked.untaught,
        cut_short=marked.cut_short,
        objections=tuple(history.objections),
    )
