"""Builds Harmony messages from the steps of a conversation, in any API's shape."""

import json
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import groupby
from typing import NamedTuple

from harmony.chat import Conversation, DeveloperContent, Message, Role
from harmony.chat.message import is_call, plain_message
from harmony.errors import InputError
from harmony.nesting import check_value_depth
from harmony.parse.recipients import NAMESPACED, PREFIX, DeclaredTools
from harmony.render.history import last_turn_start
from harmony.wire.requests import known_fields, marks
from harmony.wire.requests.declarations import TOOL_NAME, Declarations, tool_name
from harmony.wire.requests.node import Node

JSON_CONTENT = "<|constrain|>json"

_UNMARKED = nullcontext()


class _Entry:
    """A message, and what is known about it that a message has no field for."""

    __slots__ = ("call_number", "is_reasoning", "is_taught", "message", "was_cut")

    def __init__(self, message: Message, is_taught: bool, was_cut: bool) -> None:
        self.message = message
        self.is_taught = is_taught
        self.was_cut = was_cut
        # A call to a built-in tool is on the analysis channel too, but is not reasoning.
        self.is_reasoning = False
        # Of a call and of its result: how many calls came before that call.
        self.call_number = 0


class History:
    """A reader adds each step of a conversation, and then asks for `conversation`."""

    def __init__(self, declared: Declarations) -> None:
        self.declared = declared
        # Why this conversation must not be trained on. It can be rendered all the same.
        self.objections: list[InputError] = []
        self._instructions: list[str] = []
        self._entries: list[_Entry] = []
        self._calls_by_id: dict[str, _Entry] = {}
        self._unanswered: deque[_Entry] = deque()
        self._call_count = 0
        self._is_taught = True
        self._was_cut = False

    @property
    def calls(self) -> dict[str, Message]:
        """The calls that have an id, by that id."""
        return {call_id: entry.message for call_id, entry in self._calls_by_id.items()}

    @contextmanager
    def marked(self, *, is_taught: bool = True, was_cut: bool = False) -> Iterator[None]:
        """Marks the messages that are added in the block as not to be learnt, or as unfinished."""
        outer_is_taught = self._is_taught
        outer_was_cut = self._was_cut
        self._is_taught = outer_is_taught and is_taught
        self._was_cut = outer_was_cut or was_cut
        try:
            yield
        finally:
            self._is_taught = outer_is_taught
            self._was_cut = outer_was_cut

    def marked_as(self, message: Node) -> AbstractContextManager[None]:
        """As `marked`, with the marks that a saved message carries."""
        if marks.ANY_OF_A_MESSAGE.isdisjoint(message.mapping()):
            return _UNMARKED
        is_taught = marks.is_message_taught(message, self.objections)
        return self.marked(is_taught=is_taught, was_cut=marks.was_cut(message.mapping()))

    def add_instructions(self, text: str) -> None:
        """Opening instructions join the first developer message; later ones stay in place."""
        text = self.declared.take_effort_line(text)
        if not text:
            return
        if self._entries:
            content = DeveloperContent(instructions=text)
            self._append(Message.from_role_and_content(Role.DEVELOPER, content))
        else:
            self._instructions.append(text)

    def add_user(self, text: str, name: str | None = None) -> None:
        self._append(plain_message(Role.USER, text, name or None))
        self._unanswered.clear()

    def add_reasoning(self, text: str, name: str | None = None) -> None:
        if text:
            entry = self._append(plain_message(Role.ASSISTANT, text, name or None, "analysis"))
            entry.is_reasoning = True

    def ends_with_reasoning(self, text: str) -> bool:
        last = self._entries[-1] if self._entries else None
        return last is not None and last.is_reasoning and last.message.text.strip() == text

    def add_answer(self, text: str, name: str | None = None, channel: str = "final") -> None:
        self._append(plain_message(Role.ASSISTANT, text, name or None, channel))

    def add_call(
        self,
        function: Node,
        call_id: str | None,
        name: str | None = None,
        *,
        arguments: Node | None = None,
        is_free_text: bool = False,
    ) -> None:
        """`function` has the tool's `name`, and its arguments unless those are given apart."""
        self._mark_preamble()
        function.ignore(known_fields.CALL)
        tool = self._called_name(function.get("name"))
        if arguments is None:
            arguments = function.first("arguments", "args", "parameters")

        message = plain_message(Role.ASSISTANT, json_text(arguments), name or None, "commentary")
        message.recipient = self._recipient(tool, function.get("namespace"))
        if self._is_built_in(tool):
            message.channel = "analysis"
            message.content_type = "code"
        elif not is_free_text:
            message.content_type = JSON_CONTENT

        entry = self._append(message)
        if tool != function.get("name").value:
            entry.is_taught = False  # What follows it is the outcome of the damaged name.
        entry.call_number = self._call_count
        self._call_count += 1
        self._unanswered.append(entry)
        if call_id is not None:
            self._calls_by_id[call_id] = entry

    def add_result(self, node: Node, call_id: str | None, name: str | None, text: str) -> None:
        """A result answers the call with its id; or else the oldest open one, by name if given."""
        call = self._calls_by_id.get(call_id) if call_id else self._oldest_call_to(name or None)
        if call is None:
            label = f' "{call_id or name}"' if call_id or name else ""
            raise node.error(
                f"the tool result{label} answers no earlier call. "
                "Add the assistant message that made the call, or remove the result."
            )
        if self._unanswered and self._unanswered[0] is call:
            self._unanswered.popleft()
        author = call.message.recipient
        result = plain_message(Role.TOOL, text, author, call.message.channel, "assistant")
        self._append(result).call_number = call.call_number

    def conversation(self, keep_reasoning: bool = False) -> Conversation:
        """Reasoning from before the last user message is dropped, unless it is to be kept."""
        return self.marked_conversation(keep_reasoning).conversation

    def marked_conversation(self, keep_reasoning: bool) -> "MarkedConversation":
        messages = self._opening_messages()
        untaught = []
        cut_short = []
        for entry in self._arranged(keep_reasoning):
            if not entry.is_taught:
                untaught.append(len(messages))
            if entry.was_cut:
                cut_short.append(len(messages))
            messages.append(entry.message)
        conversation = Conversation.model_construct(messages=messages)
        return MarkedConversation(conversation, frozenset(untaught), frozenset(cut_short))

    def _opening_messages(self) -> list[Message]:
        developer = self.declared.developer
        if self._instructions:
            developer.instructions = "\n\n".join(self._instructions)
        messages = [plain_message(Role.SYSTEM, [self.declared.system])]
        if developer.instructions or developer.tools or developer.response_formats:
            messages.append(plain_message(Role.DEVELOPER, [developer]))
        return messages

    def _arranged(self, keep_reasoning: bool) -> list[_Entry]:
        entries = self._entries
        if not keep_reasoning:
            turn_start = last_turn_start([entry.message for entry in entries])
            earlier = [entry for entry in entries[:turn_start] if not entry.is_reasoning]
            entries = earlier + entries[turn_start:]
        if self._call_count < 2:
            return entries
        # A Harmony result has no id: its place is all that ties it to its call.
        arranged: list[_Entry] = []
        for are_results, run in groupby(entries, _is_result):
            group = list(run)
            if are_results:
                group.sort(key=lambda entry: entry.call_number)
            arranged += group
        return arranged

    def _append(self, message: Message) -> _Entry:
        entry = _Entry(message, self._is_taught, self._was_cut)
        self._entries.append(entry)
        return entry

    def _called_name(self, written: Node) -> str:
        """The name of the tool that an earlier call went to.

        Servers pass on names with bits of the header stuck to them, and clients send those back
        with every later turn. To refuse one would end the conversation for good.
        """
        declared = self.declared
        name = (written.optional_text() or "") if declared.serving else written.text()
        if declared.is_log or TOOL_NAME.fullmatch(name):  # A log should show the server's fault.
            return name
        mended = self._mended_name(name)
        if mended is None:
            return tool_name(written)  # It raises, and says what a name may hold.
        declared.warn(written, f'the damaged name {json.dumps(name[:80])} is read as "{mended}".')
        return mended

    def _mended_name(self, name: str) -> str | None:
        """None if it is no declared tool's, has no header in it, and the sender can mend it."""
        before_header, header, _ = name.partition("<|")
        spelt_as_a_name = "_".join(TOOL_NAME.findall(before_header))
        meant = DeclaredTools(self.declared.tools).declared_as(spelt_as_a_name)
        if meant:
            return meant.removeprefix(PREFIX)
        if self.declared.serving or (header and spelt_as_a_name):
            return spelt_as_a_name or "unknown"
        return None

    def _is_built_in(self, tool: str) -> bool:
        if PREFIX + tool in self.declared.tools:
            return False
        return tool.partition(".")[0] in (self.declared.system.tools or ())

    def _recipient(self, tool: str, namespace: Node) -> str:
        if namespace:
            return f"{tool_name(namespace)}.{tool}"
        if PREFIX + tool in self.declared.tools:
            return PREFIX + tool
        has_namespace = (
            tool.startswith(PREFIX) or tool in self.declared.tools or NAMESPACED.fullmatch(tool)
        )
        return tool if has_namespace or self._is_built_in(tool) else PREFIX + tool

    def _mark_preamble(self) -> None:
        """What the assistant says on the way to a call is commentary, and not its answer."""
        for entry in reversed(self._entries):
            if not _is_said_by_assistant(entry.message):
                break
            if entry.message.channel == "final":
                entry.message.channel = "commentary"

    def _oldest_call_to(self, name: str | None) -> _Entry | None:
        """The call is moved to the front of the open ones, where its result will take it off."""
        if name and not self.declared.is_log and not TOOL_NAME.fullmatch(name):
            name = self._mended_name(name) or name
        for position, call in enumerate(self._unanswered):
            if name is None or call.message.recipient in (name, PREFIX + name):
                del self._unanswered[position]
                self._unanswered.appendleft(call)
                return call
        return None


class MarkedConversation(NamedTuple):
    """A conversation, with the indexes of the messages that must not be learnt as they are."""

    conversation: Conversation
    untaught: frozenset[int]
    cut_short: frozenset[int]


def _is_result(entry: _Entry) -> bool:
    return entry.message.author.role == Role.TOOL


def _is_said_by_assistant(message: Message) -> bool:
    role = message.author.role
    return role == Role.ASSISTANT and not is_call(role, message.recipient)


def json_text(node: Node) -> str:
    """Arguments or a result as text. They are strings in the API, but objects in many datasets."""
    if isinstance(node.value, str):
        return node.text()
    try:
        check_value_depth(node.take())
        return json.dumps(node.value if node else {}, ensure_ascii=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise node.error(f"is not JSON ({error}).") from None
