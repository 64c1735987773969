"""A whole conversation to tokens, with the place of each message and the loss mask."""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from harmony import display
from harmony.chat import Message, Role
from harmony.errors import HarmonyError, InputError, SpeltTokenError
from harmony.render.history import declaring_tools, has_function_tools
from harmony.render.message import MessageRenderer
from harmony.tokens import FIRST_SPECIAL, MESSAGE, RETURN, STOP_TOKENS, find_special_tokens

# Hugging Face's tokenizer has this name for the token that the reference calls reserved_200018.
_END_OF_PROMPT = "<|endofprompt|>"


class MessageSpan(NamedTuple):
    """Token positions; `end` is exclusive. Dropped reasoning has `start == end`."""

    start: int
    body_start: int
    end: int
    dropped: bool = False


class RenderedPrompt:
    """`tokens`; `spans`, one for each message; and `mask`, 1 on what the model itself writes."""

    def __init__(
        self,
        tokens: list[int],
        spans: list[MessageSpan],
        mask: list[int],
        decode: Callable[[Sequence[int]], str],
    ) -> None:
        self.tokens = tokens
        self.spans = spans
        self.mask = mask
        self._decode = decode

    @cached_property
    def text(self) -> str:
        return self._decode(self.tokens)

    def exact_text(self, way_out: str = "Use its token ids instead.") -> str:
        """`text`, for a file or a pipe whose reader will tokenise it again.

        That reader cannot tell a control token from a message that only spells one, and would make
        it real. Such a prompt raises a `SpeltTokenError`, whose text ends with `way_out`.
        """
        real_count = sum(token >= FIRST_SPECIAL for token in self.tokens)
        if len(_spellings_in(self.text)) == real_count:
            return self.text
        index, spelling = next(self._spelt_tokens())
        raise SpeltTokenError(
            f"It spells {spelling}, which would become a real control token if the prompt were "
            "written as text.",
            code="spelt-control-token",
            place=f"messages[{index}]",
            remedy=way_out,
            message_index=index,
        )

    def _spelt_tokens(self) -> Iterator[tuple[int, str]]:
        """Each control token that is spelt in plain text, with the index of its message."""
        for index, span in enumerate(self.spans):
            tokens = self.tokens[span.start : span.end]
            for is_control, run in groupby(tokens, lambda token: token >= FIRST_SPECIAL):
                if not is_control:
                    for spelling in _spellings_in(self._decode(list(run))):
                        yield index, spelling

    def __repr__(self) -> str:
        return f"<RenderedPrompt of {len(self.tokens)} tokens in {len(self.spans)} messages>"

    def _repr_html_(self) -> str:
        return display.prompt_html(self.runs(), len(self.tokens))

    def runs(self) -> Iterator[tuple[str, bool, bool]]:
        """The text in stretches, for display: (text, is control tokens, is under the mask)."""
        marked = zip(self.tokens, self.mask, strict=True)
        for (is_control, learnt), run in groupby(marked, lambda x: (x[0] >= FIRST_SPECIAL, x[1])):
            yield self._decode([token for token, _ in run]), is_control, bool(learnt)


def prompt_of_ids(tokens: list[int], decode: Callable[[Sequence[int]], str]) -> RenderedPrompt:
    """A prompt that was rendered elsewhere. Its mask is all 0."""
    spans = []
    start = 0
    body_start = 0
    for position, token in enumerate(tokens, 1):
        if token == MESSAGE:
            body_start = position
        elif token in STOP_TOKENS:
            spans.append(MessageSpan(start, max(start, body_start), position))
            start = position
    if body_start > start:  # The last message is open.
        spans.append(MessageSpan(start, body_start, len(tokens)))
    return RenderedPrompt(tokens, spans, [0] * len(tokens), decode)


def _spellings_in(text: str) -> list[str]:
    spellings = [found[0] for found in find_special_tokens(text)]
    return spellings + [_END_OF_PROMPT] * text.count(_END_OF_PROMPT)


def render_messages(
    renderer: MessageRenderer,
    messages: Sequence[Message],
    dropped: Container[int],
    spans: list[MessageSpan] | None = None,
) -> list[int]:
    """Render all but the messages at the indexes in `dropped`, noting each place in `spans`."""
    declaring = declaring_tools(messages)
    has_functions = has_function_tools(declaring)
    renderer.check_tools(declaring)
    append = renderer.append
    tokens: list[int] = []
    index = 0
    try:
        for index, message in enumerate(messages):
            start = len(tokens)
            is_dropped = index in dropped
            body_start = start if is_dropped else append(tokens, message, has_functions)
            if spans is not None:
                spans.append(MessageSpan(start, body_start, len(tokens), is_dropped))
    except HarmonyError as error:
        kind = type(error) if isinstance(error, InputError) else InputError
        raise kind(
            error.problem,
            code=error.code,
            place=f"messages[{index}]",
            remedy=error.remedy,
            message_index=index,
        ) from None
    except (TypeError, AttributeError, ValueError) as error:
        # Assignments are not checked, as in pydantic, so a field may hold anything by now.
        problem = f"It holds a value of the wrong kind: {error}"
        raise InputError(problem, place=f"messages[{index}]", message_index=index) from error
    return tokens


def end_with_return(tokens: list[int], messages: Sequence[Message]) -> None:
    """History ends an answer with `<|end|>`, but the model must learn to write `<|return|>`."""
    if messages and messages[-1].author.role == Role.ASSISTANT and messages[-1].channel == "final":
        tokens[-1] = RETURN


def loss_mask(
    messages: Sequence[Message], spans: Sequence[MessageSpan], length: int, opening: int
) -> list[int]:
    """1 on the assistant's messages, but for the `opening` tokens that prompt a run of them."""
    mask = [0] * length
    is_writing = False
    for message, span in zip(messages, spans, strict=True):
        if not span.dropped:
            start = span.start if is_writing else span.start + opening
            is_writing = message.author.role == Role.ASSISTANT
            if is_writing:
                mask[start : span.end] = [1] * (span.end - start)
    return mask
