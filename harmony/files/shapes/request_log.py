"""A line of the log that `harmony serve --log` writes: one request, and what came of it.

The conversation is read from the prompt's ids where the line has them. Only they hold all that the
model saw, such as the date, and reasoning that the client had dropped.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from harmony.calls import declared_tools, tool_called
from harmony.chat import Conversation, DeveloperContent, Message, Role
from harmony.defaults import with_date
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError, InputError, InputWarning
from harmony.events import answer_text, kind_of
from harmony.files.reading import Reading, ReadOptions, Served, reading_of
from harmony.files.records import REQUEST_LOG_KEY, are_ids, at_path
from harmony.files.shapes.native import is_prompt
from harmony.files.shapes.view import RowView
from harmony.parse import Diagnostic
from harmony.parse.recipients import PREFIX
from harmony.render.options import RenderConversationConfig
from harmony.render.tools import Style, namespace_text
from harmony.tokens import ACTION_STOP_TOKENS
from harmony.wire.requests.anthropic import add_anthropic_request
from harmony.wire.requests.declarations import Declarations
from harmony.wire.requests.history import JSON_CONTENT, History
from harmony.wire.requests.node import Node
from harmony.wire.requests.openai import add_openai_request

VERSION = 1

_FIELDS = (
    *(REQUEST_LOG_KEY, "id", "time", "route", "client", "status", "error", "usage", "seconds"),
    *("request", "whole_input", "response", "settings", "prompt", "prompt_token_ids", "turns"),
)
_WHOLE_ENDINGS = ("stop", "tool_calls")
_KEEP_REASONING = RenderConversationConfig(auto_drop_analysis=False)
# `<|start|>assistant`
_OPENING_LENGTH = 2


class LoggedTurn(NamedTuple):
    """One of a request's choices. `tries` are token ids, and the last is the one that counts."""

    finish_reason: str | None
    tries: list[list[int]]
    # As the client got them. A route that gives raw tokens has none.
    messages: list[Message]
    repairs: list[Mapping[str, Any]]
    warnings: list[Mapping[str, Any]]


class LoggedRequest:
    """A line's fields, checked. A line of a later version raises an `InputError`."""

    def __init__(self, line: Mapping[str, Any]) -> None:
        version = line.get(REQUEST_LOG_KEY)
        if version != VERSION:
            problem = f"this release reads version {VERSION} of the worker's log, not {version!r}."
            raise InputError(problem)
        node = Node(line)
        self.line = line
        self.id = node.get("id").text()
        self.route = node.get("route").text()
        self.settings = node.get("settings").mapping() if node.get("settings") else {}
        # In the model's own tokens, which need not be Harmony's.
        self.prompt = _ids_in(node.get("prompt_token_ids"))
        self.turns = [_read_turn(turn) for turn in node.get("turns").items()]

    @property
    def failure(self) -> str | None:
        """A sentence on why the client did not get a whole reply."""
        status = self.line.get("status")
        if status == 200:
            return None
        cause = at_path(self.line, "error", "message") or "The client left before the reply ended."
        return f"The request ended with the status {status}. {cause}"

    @property
    def has_harmony_prompt(self) -> bool:
        return self.settings.get("harmony") is True and is_prompt(self.prompt)

    @property
    def body(self) -> Mapping[str, Any]:
        """The request, with the stored items that it referred to. Empty if it was no object."""
        body = self.line.get("request")
        if not isinstance(body, Mapping):
            return {}
        if self.line.get("whole_input") is None:
            return body
        return {**body, "input": self.line["whole_input"], "previous_response_id": None}

    @property
    def options(self) -> ReadOptions:
        """Those with which the worker wrote the prompt."""
        settings = Node(self.settings, "settings")
        dialect = settings.get("dialect").optional_text() or "reference"
        return ReadOptions(False, dialect, settings.get("schemas").optional_text() or "auto")


def is_line(value: object) -> bool:
    return isinstance(value, Mapping) and REQUEST_LOG_KEY in value


def read_line(row: RowView, _options: ReadOptions) -> Reading:
    """What the model was asked, and its first choice as the client got it. Only that is taught."""
    row.node.ignore(_FIELDS)
    request = LoggedRequest(row.fields)
    asked = read_asked(request)
    history = asked.conversation.messages
    prompt = request.prompt if request.has_harmony_prompt else None
    reading = asked._replace(
        untaught=frozenset(range(len(history))),
        cut_short=frozenset(),
        served=Served(len(history), prompt, None, request.failure),
    )
    if request.failure:
        reading = reading.with_objections([InputError(f"it is no example. {request.failure}")])
    if not request.turns:
        return reading.with_objections([InputError("the model wrote no reply to this request.")])
    return _with_reply(reading, request)


def read_asked(request: LoggedRequest) -> Reading:
    """The conversation that the model was to go on with."""
    try:
        if request.has_harmony_prompt:
            return _read_prompt(request)
        return _read_body(request)
    except HarmonyError as error:
        raise InputError(request.failure or str(error)) from None


def _read_prompt(request: LoggedRequest) -> Reading:
    conversation = request.options.encoding.parse(request.prompt).conversation
    if request.body.get("tools"):
        with suppress(InputError):
            _restore_schemas(conversation, request)
    return Reading(conversation)


def _restore_schemas(conversation: Conversation, request: LoggedRequest) -> None:
    """TypeScript says less than a schema does, so the request's own tools are put back."""
    declared = Declarations(serving=True)
    declared.add_tools(Node(request.body["tools"]))
    style = Style(request.options.dialect, request.options.schemas)
    parts = (part for message in conversation.messages for part in message.content)
    developer = next((part for part in parts if isinstance(part, DeveloperContent)), None)
    written = developer.tools if developer else None
    for name, namespace in (declared.developer.tools or {}).items():
        if not written or name not in written:
            continue
        if namespace_text(namespace, style) == namespace_text(written[name], style):
            written[name] = namespace


def _read_body(request: LoggedRequest) -> Reading:
    """For a request that was refused, or whose prompt a server or a chat template wrote."""
    body = request.body
    if not body or not request.route.startswith(("/v1/chat/", "/v1/responses", "/v1/messages")):
        raise InputError(f"this request to {request.route} holds no conversation.")
    history = History(Declarations(serving=True, is_log=True))
    if request.route.startswith("/v1/messages"):
        add_anthropic_request(Node(body), history)
    else:
        add_openai_request(Node(body), history)
    reading = reading_of(history, request.options)
    date = Node(request.settings, "settings").get("date").optional_text()
    # What was left out is among the line's warnings.
    return reading._replace(conversation=with_date(reading.conversation, date), losses=())


def _with_reply(reading: Reading, request: LoggedRequest) -> Reading:
    assert reading.served
    encoding = request.options.encoding
    turn = request.turns[0]
    history = reading.conversation.messages
    tools = declared_tools(history)
    sampled = turn.tries[-1] if turn.tries else []
    parsed = encoding.parse(sampled, tools=list(tools))
    repairs = [_as_diagnostic(encoding, repair, turn) for repair in turn.repairs]
    if turn.messages or turn.repairs:
        messages = turn.messages
    else:
        messages = parsed.messages
        repairs = list(parsed.diagnostics)

    is_whole = turn.finish_reason in _WHOLE_ENDINGS and not _has_stop_string(request, sampled)
    is_as_sampled = not repairs and parsed.messages == messages and len(turn.tries) == 1
    if not is_as_sampled:
        messages = _with_usual_headers(messages, history, is_whole)
    reply = None
    if is_whole and messages and reading.served.prompt:
        is_closed = bool(sampled) and sampled[-1] in ACTION_STOP_TOKENS
        reply = sampled if is_as_sampled and is_closed else _reply_tokens(encoding, messages)

    indexes = range(len(history), len(history) + len(messages))
    reading = reading._replace(
        conversation=Conversation.model_construct(messages=[*history, *messages]),
        losses=tuple(_losses(request)),
        repairs=tuple(repair._replace(message_index=None) for repair in repairs),
        cut_short=frozenset() if is_whole else frozenset(indexes),
        served=reading.served._replace(reply=reply),
    )
    return reading.with_objections(map(InputError, _objections(request, history, messages)))


def _losses(request: LoggedRequest) -> list[InputWarning]:
    warnings = request.turns[0].warnings
    losses = [InputWarning(found["message"]) for found in warnings if found["code"] == "left-out"]
    if len(request.turns) > 1:
        losses.append(InputWarning("turns[1]: only the first choice is read here."))
    return losses


def _objections(request: LoggedRequest, history: list[Message], reply: list[Message]) -> list[str]:
    """Why a reply is no example, although the client got it."""
    if not reply:
        return ["the client got nothing of the reply."]
    if _is_prefilled(request, history):
        return ["the client wrote the start of the reply, so that is not all the model's."]
    warnings = request.turns[0].warnings
    return [found["message"] for found in warnings if found["code"] == "arguments-break-schema"]


def _is_prefilled(request: LoggedRequest, history: list[Message]) -> bool:
    if request.route == "/v1/messages":
        sent = request.body.get("messages")
        return isinstance(sent, list) and bool(sent) and at_path(sent[-1], "role") == "assistant"
    if request.has_harmony_prompt and request.route in ("/v1/completions", "/v1/harmony/generate"):
        opening = request.options.encoding.decode(request.prompt[-_OPENING_LENGTH:])
        return opening != "<|start|>assistant"
    return request.body.get("continue_final_message") is True


def _has_stop_string(request: LoggedRequest, sampled: list[int]) -> bool:
    """The finish reason is then "stop", although the model had more to say."""
    stops = at_path(request.settings, "sampling", "stop")
    if not stops or not isinstance(stops, list):
        return False
    answer = answer_text(request.options.encoding.parse(sampled).messages)
    return any(str(stop) in answer for stop in stops)


def _with_usual_headers(
    reply: list[Message], history: list[Message], is_whole: bool
) -> list[Message]:
    """An API has only reasoning, text and calls, so a slip in a header never reached the client."""
    tools = declared_tools(history)
    mended = []
    for index, message in enumerate(reply):
        kind = kind_of(message.author.role, message.channel, message.recipient)
        usual = Message.from_role_and_content(Role.ASSISTANT, message.text)
        if kind == "call":
            tool = tool_called(message.recipient or "", tools)
            if not tool or (tool.is_built_in and not tool.recipient.startswith(PREFIX)):
                mended.append(message)
                continue
            usual.channel = "commentary"
            usual.recipient = tool.recipient
            usual.content_type = JSON_CONTENT if tool.takes_json else None
        elif kind == "reasoning":
            usual.channel = "analysis"
        elif index == len(reply) - 1 and (is_whole or message.channel == "final"):
            usual.channel = "final"
        else:
            usual.channel = "commentary"
        mended.append(usual)
    return mended


def _reply_tokens(encoding: HarmonyEncoding, reply: list[Message]) -> list[int]:
    """As the model writes a reply: after the prompt's opening, and each channel before its `to`."""
    as_a_model = encoding._with_style(Style(channel_leads_calls=True))
    conversation = Conversation.model_construct(messages=reply)
    tokens = as_a_model.render_conversation_for_training(conversation, _KEEP_REASONING)
    return tokens[_OPENING_LENGTH:]


def _as_diagnostic(
    encoding: HarmonyEncoding, repair: Mapping[str, Any], turn: LoggedTurn
) -> Diagnostic:
    """The log counts a try's tokens, and a diagnostic its characters."""
    start = 0
    end = 0
    if are_ids([repair.get(key) for key in ("try", "start", "end")]):
        tokens = turn.tries[repair["try"]] if repair["try"] in range(len(turn.tries)) else []
        start = len(encoding.decode(tokens[: repair["start"]]))
        end = len(encoding.decode(tokens[: repair["end"]]))
    return Diagnostic(repair["code"], repair["message"], start, end, None)


def _read_turn(turn: Node) -> LoggedTurn:
    messages = []
    for message in turn.get("messages").items():
        try:
            messages.append(Message.from_dict(dict(message.mapping())))
        except ValueError as error:
            raise message.error(str(error)) from None
    return LoggedTurn(
        turn.get("finish_reason").optional_text(),
        [_ids_in(attempt.get("token_ids")) for attempt in turn.get("tries").items()],
        messages,
        _notices_in(turn.get("repairs")),
        _notices_in(turn.get("warnings")),
    )


def _notices_in(notices: Node) -> list[Mapping[str, Any]]:
    for notice in notices.items():
        notice.get("code").text()
        notice.get("message").text()
    return notices.value or []


def _ids_in(node: Node) -> list[int]:
    if node.value and not are_ids(node.value):
        raise node.error("should be a list of token ids.")
    return node.value or []
