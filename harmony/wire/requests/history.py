"""Builds Harmony messages from the steps of a conversation, in any API's shape."""

import json
from collections import deque
from collections.abc import Callable
from itertools import groupby

from harmony.chat import Conversation, DeveloperContent, Message, Role
from harmony.chat.message import is_call, plain_message
from harmony.nesting import check_value_depth
from harmony.parse.recipients import NAMESPACED, PREFIX
from harmony.render.history import last_turn_start
from harmony.wire.requests import known_fields
from harmony.wire.requests.declarations import Declarations, tool_name
from harmony.wire.requests.node import Node

JSON_CONTENT = "<|constrain|>json"

# From a call's id to the reasoning that led to the call, if it is known.
Recall = Callable[[str], str | None]


class History:
    def __init__(self, declared: Declarations, recall: Recall | None = None) -> None:
        self.declared = declared
        self._recall = recall
        self._instructions: list[str] = []
        self._messages: list[Message] = []
        self._reasoning: set[int] = set()  # By `id`, as is the next.
        self._call_order: dict[int, int] = {}
        self.calls: dict[str, Message] = {}
        self._waiting: deque[Message] = deque()
        self.teaches = True  # Whether a model should learn the messages that are added now.
        self._untaught: set[int] = set()

    def instruct(self, text: str) -> None:
        """Opening instructions join the first developer message; later ones stay in place."""
        if text and self._messages:
            content = DeveloperContent(instructions=text)
            self._messages.append(Message.from_role_and_content(Role.DEVELOPER, content))
        elif text:
            self._instructions.append(text)

    def ask(self, text: str, name: str | None) -> None:
        self._add(Role.USER, name, text, None)
        self._waiting.clear()

    def reason(self, text: str, name: str | None = None) -> None:
        if text:
            self._reasoning.add(id(self._add(Role.ASSISTANT, name, text, "analysis")))

    def answer(self, text: str, name: str | None = None, channel: str = "final") -> None:
        self._add(Role.ASSISTANT, name, text, channel)

    def call(
        self,
        function: Node,
        call_id: str | None,
        name: str | None = None,
        *,
        arguments: Node | None = None,
        is_free_text: bool = False,
    ) -> None:
        self._lead_up_to_call(call_id)
        # A log may show the very fault of a server that passes a damaged name on.
        written = function.ignore(known_fields.CALL).get("name")
        tool = written.text() if self.declared.is_log else tool_name(written)
        is_declared = PREFIX + tool in self.declared.tools
        is_built_in = not is_declared and tool.split(".")[0] in (self.declared.system.tools or ())
        text = json_text(
            function.first("arguments", "args", "parameters") if arguments is None else arguments
        )
        message = self._add(Role.ASSISTANT, name, text, "analysis" if is_built_in else "commentary")
        if namespace := function.get("namespace"):
            message.recipient = f"{tool_name(namespace)}.{tool}"
        elif not is_declared and (
            is_built_in
            or tool.startswith(PREFIX)
            or tool in self.declared.tools
            or NAMESPACED.fullmatch(tool)
        ):
            message.recipient = tool
        else:
            message.recipient = PREFIX + tool
        message.content_type = "code" if is_built_in else None if is_free_text else JSON_CONTENT
        self._call_order[id(message)] = len(self._call_order)
        self._waiting.append(message)
        if call_id is not None:
            self.calls[call_id] = message

    def result(self, node: Node, call_id: str | None, name: str | None, text: str) -> None:
        call = self.calls.get(call_id) if call_id else self._oldest_call_to(name)
        if call is None:
            label = f' "{call_id or name}"' if call_id or name else ""
            raise node.error(
                f"the tool result{label} answers no earlier call. "
                "Add the assistant message that made the call, or remove the result."
            )
        if self._waiting and self._waiting[0] is call:
            self._waiting.popleft()
        result = self._add(Role.TOOL, call.recipient, text, call.channel)
        result.recipient = "assistant"
        self._call_order[id(result)] = self._call_order[id(call)]

    def conversation(self, keep_reasoning: bool = False) -> Conversation:
        developer = self.declared.developer
        if self._instructions:
            developer.instructions = "\n\n".join(self._instructions)
        messages = [plain_message(Role.SYSTEM, [self.declared.system])]
        if developer.instructions or developer.tools or developer.response_formats:
            messages.append(plain_message(Role.DEVELOPER, [developer]))
        cutoff = 0 if keep_reasoning else last_turn_start(self._messages)
        kept = (
            message
            for at, message in enumerate(self._messages)
            if at >= cutoff or id(message) not in self._reasoning
        )
        if not self._call_order:
            return Conversation.model_construct(messages=[*messages, *kept])
        for is_result, group in groupby(kept, lambda message: message.author.role == Role.TOOL):
            run = list(group)
            # A Harmony result has no id: its place is all that ties it to its call.
            messages += sorted(run, key=lambda m: self._call_order[id(m)]) if is_result else run
        return Conversation.model_construct(messages=messages)

    def untaught_in(self, conversation: Conversation) -> frozenset[int]:
        """The indexes of the messages that were added while `teaches` was off."""
        messages = conversation.messages if self._untaught else ()
        return frozenset(at for at, message in enumerate(messages) if id(message) in self._untaught)

    def _add(self, role: Role, name: str | None, text: str, channel: str | None) -> Message:
        message = plain_message(role, text, name or None, channel)
        self._messages.append(message)
        if not self.teaches:
            self._untaught.add(id(message))
        return message

    def _lead_up_to_call(self, call_id: str | None) -> None:
        """What is said on the way to a call is commentary, and dropped reasoning comes back."""
        start = len(self._messages)
        while start and _is_said_by_assistant(message := self._messages[start - 1]):
            if message.channel == "final":
                message.channel = "commentary"
            start -= 1
        has_reasoning = any(message.channel == "analysis" for message in self._messages[start:])
        if self._recall and call_id and not has_reasoning and (text := self._recall(call_id)):
            self.reason(text)
            self._messages.insert(start, self._messages.pop())

    def _oldest_call_to(self, name: str | None) -> Message | None:
        for at, call in enumerate(self._waiting):
            if name is None or call.recipient in (name, PREFIX + name):
                del self._waiting[at]
                self._waiting.appendleft(call)
                return call
        return None


def _is_said_by_assistant(message: Message) -> bool:
    role = message.author.role
    return role == Role.ASSISTANT and not is_call(role, message.recipient)


def json_text(node: Node) -> str:
    """Arguments and results are strings in the API, but objects in many datasets."""
    if isinstance(node.value, str):
        return node.text()
    try:
        check_value_depth(node.take())
        return json.dumps(node.value if node else {}, ensure_ascii=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise node.error(f"is not JSON ({error}).") from None
