"""Tools that answer themselves: with a fixed result, with Python, or as gpt-oss's `python` tool."""

from __future__ import annotations

import ast
import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harmony.chat import Message, Role
from harmony.chat.message import is_call, plain_message
from harmony.errors import InputError
from harmony.evaluation.checks import Check, arguments_of
from harmony.evaluation.interpreters import InterpreterFactory, KernelLost, local_interpreter
from harmony.evaluation.kernel import Json, state_after
from harmony.parse.recipients import PREFIX
from harmony.render.history import namespaces_of
from harmony.wire.requests.export import calls_answered

PYTHON = "python"

# A search of one answer takes microseconds, unless its pattern backtracks without end.
_PATTERN_SECONDS = 5


@dataclass(frozen=True)
class Tools:
    """`results` and `code` go by a tool's name. `python` runs the model's own code.

    Code gets each argument as a variable, and all of them as `arguments`. Its result is what it
    returns or ends in, as JSON unless it is a string, or else what it prints. If it ends in a
    `def`, that function is called instead. `seconds` limits each call.
    """

    results: Mapping[str, str] = field(default_factory=dict)
    code: Mapping[str, str] = field(default_factory=dict)
    python: bool = False
    seconds: float = 120  # What the tool's description promises the model.

    def __post_init__(self) -> None:
        for name, code in self.code.items():
            try:
                ast.parse(code, "<tool>")
            except (SyntaxError, ValueError) as error:
                raise InputError(f'the code for "{name}" is not valid Python: {error}.') from None

    def can_answer(self, recipient: str) -> bool:
        is_given = any(_entry(table, recipient) is not None for table in (self.results, self.code))
        return is_given or (self.python and recipient == PYTHON)


class ToolResult(NamedTuple):
    """`images` are data URLs of its plots, which the model does not see."""

    message: Message
    images: Sequence[str] = ()
    has_failed: bool = False
    # How many earlier `python` calls were run again, to bring back their variables.
    repeated: int = 0


class Toolbox:
    """Answers calls and applies checks. Each of the two has an interpreter for its code."""

    def __init__(self, new_interpreter: InterpreterFactory = local_interpreter) -> None:
        self._interpreter = new_interpreter("tools")
        self._checks_interpreter = new_interpreter("checks")
        # An interpreter takes one job at a time.
        self._turn = asyncio.Lock()

    async def aclose(self) -> None:
        await self._interpreter.close()
        await self._checks_interpreter.close()

    async def answer(self, tools: Tools, messages: Sequence[Message], at: int) -> ToolResult:
        """The result of the call at that index, which `tools` can answer."""
        call = messages[at]
        name = call.recipient or ""
        outcome: Json = {"text": _entry(tools.results, name)}
        if outcome["text"] is None:
            try:
                async with self._turn:
                    outcome = await self._run(tools, messages, at)
            except KernelLost as lost:
                outcome = {"text": str(lost), "has_failed": True}
        text = outcome.pop("text")
        return ToolResult(
            plain_message(Role.TOOL, text, name, call.channel, "assistant"), **outcome
        )

    async def fault_in(self, check: Check, reply: Sequence[Message], seconds: float) -> str | None:
        """Why a reply fails a check that runs code or a pattern, or None if it passes."""
        if check.is_pattern:
            seconds = min(seconds, _PATTERN_SECONDS)
        job = {"method": "check", "check": str(check), "reply": [m.to_dict() for m in reply]}
        try:
            async with self._turn:
                outcome = await self._checks_interpreter.perform(job, seconds)
        except KernelLost as lost:
            return str(lost)
        return outcome["text"] or None

    async def _run(self, tools: Tools, messages: Sequence[Message], at: int) -> Any:
        call = messages[at]
        if (code := _entry(tools.code, call.recipient or "")) is None:
            return await self._run_cell(_cell_of(call), _cells_before(messages, at), tools.seconds)
        arguments, defaults = arguments_of(call), _defaults(messages, call.recipient)
        job = {"method": "function", "code": code, "arguments": arguments, "defaults": defaults}
        return await self._interpreter.perform(job, tools.seconds)

    async def _run_cell(self, code: str, earlier: list[tuple[str, str]], seconds: float) -> Any:
        """Variables follow from the conversation: after an edit, earlier cells are run again."""

        async def run(code: str, state: str, shown: str | None = None) -> Any:
            job = {"method": "cell", "code": code, "state": state, "shown": shown}
            return await self._interpreter.perform(job, seconds)

        states = [""]
        for cell in earlier:
            states.append(state_after(states[-1], *cell))
        if outcome := await run(code, states[-1]):
            return outcome
        for (old_code, shown), state in zip(earlier, states, strict=False):
            await run(old_code, state, shown)
        if outcome := await run(code, states[-1]):
            return outcome | {"repeated": len(earlier)}
        raise KernelLost.died()


def open_calls(messages: Sequence[Message]) -> list[int]:
    """The indices of the calls that wait for a result at the conversation's end."""
    answered, waiting = set(calls_answered(messages).values()), []
    for at, message in reversed(list(enumerate(messages))):
        if is_call(message.author.role, message.recipient):
            if at not in answered:
                waiting.append(at)
        elif message.author.role == Role.USER or message.channel == "final":
            break
    return waiting[::-1]


def _entry(table: Mapping[str, str], recipient: str) -> str | None:
    return table.get(recipient, table.get(recipient.removeprefix(PREFIX)))


def _cells_before(messages: Sequence[Message], at: int) -> list[tuple[str, str]]:
    """Each earlier cell with its result, but for those that took the kernel down."""
    pairs = sorted((call, result) for result, call in calls_answered(messages).items())
    return [
        (_cell_of(messages[call]), messages[result].text)
        for call, result in pairs
        if call < at
        and messages[call].recipient == PYTHON
        and not messages[result].text.startswith(KernelLost.PREFIX)
    ]


def _cell_of(call: Message) -> str:
    """The model sometimes calls `python` as it would a function, with `{"code": ...}`."""
    with suppress(TypeError, KeyError):
        if len(arguments := arguments_of(call)) == 1 and isinstance(arguments["code"], str):
            return arguments["code"]
    return call.text


def _defaults(messages: Sequence[Message], recipient: str | None) -> Json:
    """An argument that the model leaves out is its schema's default, or None."""
    for _, namespace in namespaces_of(messages):
        for tool in namespace.tools:
            properties = (tool.parameters or {}).get("properties")
            if f"{namespace.name}.{tool.name}" == recipient and isinstance(properties, dict):
                return {
                    name: schema.get("default") if isinstance(schema, dict) else None
                    for name, schema in properties.items()
                }
    return {}
