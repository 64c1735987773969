"""Runs a model and its tools, call after call, to the final answer."""

from __future__ import annotations

from contextlib import aclosing
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any, Protocol

from harmony.chat import Conversation, Message
from harmony.errors import InputError
from harmony.evaluation.tools import Toolbox, Tools, open_calls
from harmony.inference import Sampling, StreamingModel
from harmony.inference.backend import Backend
from harmony.inference.errors import EngineError
from harmony.inference.generate import generate
from harmony.inference.request import Request
from harmony.inference.retries import with_retries
from harmony.result import TurnResult

MAX_STEPS = 8
# The code of the error for a reply that no client could use.
UNUSABLE = "unusable_reply"

_CODES_OF_AN_OUTAGE = ("unreachable", "disconnected", "stalled", "unfinished_reply")


@dataclass
class Episode:
    """All that followed a conversation: the model's messages, and the tools' results.

    `finish_reason` is "stop", "length", "max_steps", or "tool_calls" if a call has no answer.
    `images` has the plots of a result, as data URLs, by its index in `messages`.
    """

    messages: list[Message] = field(default_factory=list)
    finish_reason: str = "max_steps"
    repairs: list[str] = field(default_factory=list)
    tokens: int = 0
    images: dict[int, list[str]] = field(default_factory=dict)

    def _repr_html_(self) -> str:
        plots = (escape(image) for images in self.images.values() for image in images)
        pictures = "".join(f'<img alt="A plot" src="{plot}">' for plot in plots)
        return Conversation(messages=self.messages)._repr_html_() + pictures


async def run_to_end(
    model: StreamingModel,
    conversation: Conversation,
    tools: Tools,
    *,
    max_steps: int = MAX_STEPS,
    **sampling: Any,
) -> Episode:
    """`max_steps` is the most turns that the model gets. The rest are the fields of `Sampling`.

    Code in `tools`, and with `tools.python` the model's, runs with the caller's rights.
    """
    if max_steps < 1:
        raise InputError("max_steps must be at least 1.")
    settings = Sampling.from_dict(sampling)
    episode = Episode()
    async with aclosing(Toolbox()) as toolbox:
        backend, encoding = await model.open()
        start = Request(conversation, encoding, settings)
        await Agent(Loop(backend), toolbox).play(episode, start, tools, max_steps)
    return episode


def is_transient(error: EngineError) -> bool:
    """Whether the same request may well work a little later."""
    if error.code == UNUSABLE or isinstance(error, InputError):
        return False
    if error.status is None:
        return error.code in _CODES_OF_AN_OUTAGE
    return error.status in (408, 429) or error.status >= 500


class TurnTaker(Protocol):
    model_name: str

    async def take_turn(self, request: Request, episode: Episode) -> str:
        """Add one turn to the episode, however it ends, and give its finish reason."""


class Loop:
    """Takes turns through our own loop, which renders the prompt and repairs the reply."""

    def __init__(self, backend: Backend) -> None:
        self.model_name = backend.model_name
        self._backend = backend

    async def take_turn(self, request: Request, episode: Episode) -> str:
        turn = TurnResult()
        try:
            async with aclosing(generate(request, self._backend)) as events:
                async for event in events:
                    turn.add(event)
        finally:
            episode.messages += [end.message for end in turn.ends]
            episode.repairs += dict.fromkeys(repair.code for repair in turn.repairs)
            episode.tokens += turn.usage.completion_tokens
        assert turn.finish_reason
        return turn.finish_reason


@dataclass
class Agent:
    model: TurnTaker
    toolbox: Toolbox

    async def play(self, episode: Episode, start: Request, tools: Tools, max_steps: int) -> None:
        """Fills `episode`, which so keeps what there was if the model fails."""
        for _ in range(max_steps):
            so_far = Conversation(messages=[*start.conversation.messages, *episode.messages])
            reason = await self._take_turn(replace(start, conversation=so_far), episode)
            if reason != "tool_calls" or not await self._answer(episode, start.conversation, tools):
                episode.finish_reason = reason
                return

    async def _answer(self, episode: Episode, start: Conversation, tools: Tools) -> bool:
        messages = [*start.messages, *episode.messages]
        calls = open_calls(messages)
        if not all(tools.can_answer(messages[at].recipient or "") for at in calls):
            return False
        for at in calls:
            result = await self.toolbox.answer(tools, messages, at)
            if result.images:
                episode.images[len(episode.messages)] = list(result.images)
            messages.append(result.message)
            episode.messages.append(result.message)
        return bool(calls)

    async def _take_turn(self, request: Request, episode: Episode) -> str:
        """What a try wrote before its server failed is not kept, unless it was the last."""
        turn = Episode()

        async def attempt() -> str:
            nonlocal turn
            turn = Episode()
            return await self.model.take_turn(request, turn)

        try:
            return await with_retries(attempt, is_transient)
        finally:
            episode.messages += turn.messages
            episode.repairs += turn.repairs
            episode.tokens += turn.tokens
