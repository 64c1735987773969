"""Tools that answer themselves: with a fixed result, with Python, or as gpt-oss's `python` tool."""

from __future__ import annotations

import ast
import asyncio
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harmony.calls import declared_tools
from harmony.chat import Message, Role
from harmony.chat.message import is_call, plain_message
from harmony.errors import InputError
from harmony.evaluation.checks import Check, arguments_of
from harmony.evaluation.interpreters import InterpreterFactory, KernelLost, local_interpreter
from harmony.evaluation.kernel import state_after
from harmony.events import ends_turn
from harmony.host import IN_BROWSER
from harmony.nesting import Json
from harmony.parse.recipients import PREFIX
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
        if recipient == PYTHON and self.python:
            return True
        return any(_look_up(table, recipient) is not None for table in (self.results, self.code))


class ToolResult(NamedTuple):
    """A tool's answer. `images` are data URLs of its plots, which the model does not see."""

    message: Message
    images: Sequence[str] = ()
    has_failed: bool = False
    # How many earlier `python` calls were run again, to bring back their variables.
    repeated: int = 0


class _EarlierCell(NamedTuple):
    code: str
    result: str


class Toolbox:
    """Answers calls and applies checks. Each of the two has an interpreter for its code."""

    def __init__(self, new_interpreter: InterpreterFactory = local_interpreter) -> None:
        self._new_interpreter = new_interpreter
        self._interpreter = new_interpreter("tools")
        self._checks_interpreter = new_interpreter("checks")
        self._owns_checks_interpreter = True
        # An interpreter takes one job at a time.
        self._tools_turn = asyncio.Lock()
        self._checks_turn = asyncio.Lock()

    def for_one_run(self) -> Toolbox:
        """A toolbox whose tools share no module, variable or file with those of another run."""
        other = copy(self)
        other._interpreter = self._new_interpreter("tools")
        other._owns_checks_interpreter = False
        if not IN_BROWSER:  # There, all the interpreters share a sandbox or a thread.
            other._tools_turn = asyncio.Lock()
        return other

    async def aclose(self) -> None:
        await self._interpreter.close()
        if self._owns_checks_interpreter:
            await self._checks_interpreter.close()

    async def answer(self, tools: Tools, messages: Sequence[Message], at: int) -> ToolResult:
        """The result of the call at that index, which `tools` can answer."""
        call = messages[at]
        name = call.recipient or ""
        fixed_result = _look_up(tools.results, name)
        outcome: Json
        if fixed_result is not None:
            outcome = {"text": fixed_result}
        else:
            try:
                async with self._tools_turn:
                    outcome = await self._run_code(tools, messages, at)
            except KernelLost as lost:
                outcome = {"text": str(lost), "has_failed": True}
        message = plain_message(Role.TOOL, outcome.pop("text"), name, call.channel, "assistant")
        return ToolResult(message, **outcome)

    async def fault_in(self, check: Check, reply: Sequence[Message], seconds: float) -> str | None:
        """Why a reply fails a check that runs code or a pattern, or None if it passes."""
        if check.is_pattern:
            seconds = min(seconds, _PATTERN_SECONDS)
        job = {"method": "check", "check": str(check), "reply": [m.to_dict() for m in reply]}
        try:
            async with self._checks_turn:
                outcome = await self._checks_interpreter.perform(job, seconds)
        except KernelLost as lost:
            return str(lost)
        return outcome["text"] or None

    async def _run_code(self, tools: Tools, messages: Sequence[Message], at: int) -> Any:
        """Run the code that was given for the tool, or else the model's own."""
        call = messages[at]
        recipient = call.recipient or ""
        code = _look_up(tools.code, recipient)
        if code is None:
            return await self._run_cell(_cell_of(call), _cells_before(messages, at), tools.seconds)
        job = {
            "method": "function",
            "code": code,
            "arguments": arguments_of(call),
            "defaults": _default_arguments(messages, recipient),
        }
        return await self._interpreter.perform(job, tools.seconds)

    async def _run_cell(self, code: str, earlier: list[_EarlierCell], seconds: float) -> Any:
        """Run a cell on the variables that the conversation's `earlier` cells leave.

        The kernel lacks those after an edit, a reload or a timeout. They are then run again first.
        """

        async def run(code: str, state: str, shown: str | None = None) -> Any:
            job = {"method": "cell", "code": code, "state": state, "shown": shown}
            return await self._interpreter.perform(job, seconds)

        states = [""]
        for cell in earlier:
            states.append(state_after(states[-1], cell.code, cell.result))
        outcome = await run(code, states[-1])
        if outcome is not None:
            return outcome

        for cell, state in zip(earlier, states, strict=False):
            await run(cell.code, state, cell.result)
        outcome = await run(code, states[-1])
        if outcome is None:
            raise KernelLost.died()
        return outcome | {"repeated": len(earlier)}


def open_calls(messages: Sequence[Message]) -> list[int]:
    """The indices of the calls that wait for a result at the conversation's end."""
    answered = set(calls_answered(messages).values())
    waiting = []
    for at in reversed(range(len(messages))):
        message = messages[at]
        if message.author.role == Role.USER or ends_turn(message):
            break
        if is_call(message.author.role, message.recipient) and at not in answered:
            waiting.append(at)
    return waiting[::-1]


def _look_up(table: Mapping[str, str], recipient: str) -> str | None:
    """A tool's entry, whether the table names it with `functions.` or without."""
    if recipient in table:
        return table[recipient]
    return table.get(recipient.removeprefix(PREFIX))


def _cells_before(messages: Sequence[Message], at: int) -> list[_EarlierCell]:
    """The `python` calls before that index, in order, but for those that took the kernel down."""
    results_by_call = {call: result for result, call in calls_answered(messages).items()}
    cells = []
    for index in sorted(results_by_call):
        call = messages[index]
        result = messages[results_by_call[index]].text
        if index < at and call.recipient == PYTHON and not KernelLost.is_said_by(result):
            cells.append(_EarlierCell(_cell_of(call), result))
    return cells


def _cell_of(call: Message) -> str:
    """A `python` call's code. The model sometimes wraps it as a function's: `{"code": ...}`."""
    arguments = arguments_of(call)
    is_wrapped = isinstance(arguments, dict) and arguments.keys() == {"code"}
    if is_wrapped and isinstance(arguments["code"], str):
        return arguments["code"]
    return call.text


def _default_arguments(messages: Sequence[Message], recipient: str) -> Json:
    """What each of a tool's arguments is if the model leaves it out: its default, or None."""
    tool = declared_tools(messages).get(recipient)
    properties = tool.parameters.get("properties") if tool and tool.parameters else None
    if not isinstance(properties, dict):
        return {}
    return {
        name: schema.get("default") if isinstance(schema, dict) else None
        for name, schema in properties.items()
    }
