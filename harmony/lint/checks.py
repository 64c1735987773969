"""The linter's rules. Each looks at a whole conversation and yields its findings."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from harmony.calls import Tool, declared_tools, find_call_fault
from harmony.chat import Conversation, DeveloperContent, Message, Role, SystemContent
from harmony.chat.content import CHANNELS
from harmony.chat.message import is_call
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError
from harmony.events import ends_turn
from harmony.lint.dialects import template_findings
from harmony.parse.header import CONSTRAIN_MARK
from harmony.render.history import last_turn_start, namespaces_of
from harmony.render.message import content_text
from harmony.render.schema.losses import Loss, find_losses, find_template_losses
from harmony.render.tools import Style, check_growth
from harmony.schema.validator import find_fault_in_json
from harmony.tokens import find_special_tokens

_LOSSES_SHOWN = 8
_SAY_IT = "If the model needs to know, say it in a description."
_USE_FULL = 'Set schemas to "full" to keep this.'


class Finding(NamedTuple):
    """`severity` is "error" or "warning". `message_index` is None for the whole conversation."""

    code: str
    severity: str
    message: str
    message_index: int | None

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


def lint(
    encoding: HarmonyEncoding,
    conversation: Conversation,
    *,
    context_length: int | None = None,
    knows_tools: bool = True,
) -> list[Finding]:
    """Findings in the order of their messages. The encoding's options are taken into account.

    Turn `knows_tools` off for a log that does not hold its tools, whose calls are not undeclared.
    """
    messages = conversation.messages
    try:
        length = len(encoding.render_conversation_for_completion(conversation, Role.ASSISTANT))
        findings = findings_of(encoding, messages, can_render=True, knows_tools=knows_tools)
    except HarmonyError:
        return findings_of(encoding, messages, can_render=False, knows_tools=knows_tools)
    limit = context_length or encoding.n_ctx
    if length > limit:
        text = f"The prompt has {length:,} tokens, over the context length of {limit:,}."
        findings.append(Finding("over-context-length", "error", text, None))
    return findings


def findings_of(
    encoding: HarmonyEncoding, messages: list[Message], *, can_render: bool, knows_tools: bool
) -> list[Finding]:
    """All but the length, for a caller that has tried to render the messages already."""
    findings = [] if can_render else list(_unrenderable(encoding, messages))
    if not findings:
        style = Style(encoding.dialect, encoding.schemas)
        findings += _schema_losses(messages, style)
        findings += dialect_findings(encoding, messages)
        findings += _spelt_tokens(messages, style)
    findings += _unmatched_calls(messages)
    if any(message.recipient for message in messages):
        findings += call_findings(messages, declared_tools(messages) if knows_tools else None)
    findings += answer_findings(messages, messages)
    findings += _bad_channels(messages)
    return sorted(
        findings, key=lambda finding: (finding.message_index is None, finding.message_index)
    )


def _unrenderable(encoding: HarmonyEncoding, messages: list[Message]) -> Iterator[Finding]:
    try:
        declared = (namespace for _, namespace in namespaces_of(messages))
        check_growth(declared, Style(encoding.dialect, encoding.schemas))
    except HarmonyError as error:
        yield Finding("cannot-render", "error", str(error), None)
        return
    for index, message in enumerate(messages):
        try:
            encoding.render(message)
        except HarmonyError as error:
            yield Finding("cannot-render", "error", str(error), index)


def dialect_findings(encoding: HarmonyEncoding, messages: list[Message]) -> Iterator[Finding]:
    style = encoding._style
    if style.rules.has_template_history:
        for code, text, index in template_findings(messages, style.keeps_every_message):
            yield Finding(code, "error" if code == "template-raises" else "warning", text, index)


def rendering_losses(encoding: HarmonyEncoding, conversation: Conversation) -> list[Finding]:
    """The findings about text that another dialect or schema mode would have put in the prompt."""
    messages = conversation.messages
    of_schemas = _schema_losses(messages, Style(encoding.dialect, encoding.schemas))
    avoidable = (finding for finding in of_schemas if not finding.message.endswith(_SAY_IT))
    return [*avoidable, *dialect_findings(encoding, messages)]


def _schema_losses(messages: list[Message], style: Style) -> Iterator[Finding]:
    for index, namespace in namespaces_of(messages):
        own_style = style.of_namespace(namespace)
        is_template = own_style.rules.has_template_schemas
        for tool in namespace.tools:
            find = find_template_losses if is_template else find_losses
            losses = list(dict.fromkeys(find(tool.parameters)))
            avoidable = [loss for loss in losses if loss.kept_by_full and not own_style.is_full]
            always = [loss for loss in losses if not loss.kept_by_full]
            remedy = "The template cannot keep this." if is_template else _USE_FULL
            for lost, advice in ((avoidable, remedy), (always, _SAY_IT)):
                if lost:
                    text = f'The schema of "{tool.name}" loses {_listed(lost)}. {advice}'
                    yield Finding("schema-loss", "warning", text, index)


def _listed(losses: list[Loss]) -> str:
    named = [f"{loss.what} at {loss.path or 'the top'}" for loss in losses[:_LOSSES_SHOWN]]
    more = len(losses) - len(named)
    return "; ".join(named) + (f"; and {more} more" if more else "")


def _spelt_tokens(messages: list[Message], style: Style) -> Iterator[Finding]:
    for index, message in enumerate(messages):
        texts = [content_text(part, message.author.role, style, False) for part in message.content]
        kind = (message.content_type or "").removeprefix(CONSTRAIN_MARK)
        header = (message.author.name, message.recipient, message.channel, kind)
        if found := find_special_tokens(" ".join(filter(None, (*header, "".join(texts))))):
            yield Finding(
                "spells-control-token",
                "warning",
                f"The text spells {found[0][0]}. It stays text here, but a server that is sent "
                "the prompt as a string will take it for the control token.",
                index,
            )


def _unmatched_calls(messages: list[Message]) -> Iterator[Finding]:
    waiting: dict[str | None, deque[int]] = defaultdict(deque)

    def unanswered() -> Iterator[Finding]:
        for tool, calls in waiting.items():
            text = f'The call to "{tool}" has no result. Add a tool message named "{tool}".'
            yield from (Finding("call-without-result", "error", text, call) for call in calls)
        waiting.clear()

    for index, message in enumerate(messages):
        name = message.author.name
        if is_call(message.author.role, message.recipient):
            waiting[message.recipient].append(index)
        elif message.author.role == Role.TOOL and waiting[name]:
            waiting[name].popleft()
        elif message.author.role == Role.TOOL:
            text = f'The result from "{name}" answers no call. Add the call, or remove the result.'
            yield Finding("result-without-call", "error", text, index)
        elif message.author.role == Role.USER or message.channel == "final":
            yield from unanswered()
    # Calls at the very end are the model's turn: a training row ends so, and so does a reply.
    if messages and not is_call(messages[-1].author.role, messages[-1].recipient):
        yield from unanswered()


def call_findings(messages: list[Message], tools: Mapping[str, Tool] | None) -> Iterator[Finding]:
    """What is wrong with each call. With `tools` of None they are unknown, and only JSON counts."""
    for index, message in enumerate(messages):
        if not is_call(message.author.role, message.recipient):
            continue
        first = find_call_fault(message, tools)
        faults = [first]
        if first and first.code == "undeclared-tool":
            faults.append(find_call_fault(message, None))  # Its JSON can be judged all the same.
        for fault in filter(None, faults):
            severity = "error" if fault.is_certain else "warning"
            yield Finding(fault.code, severity, fault.message, index)


def answer_findings(messages: list[Message], request: list[Message]) -> Iterator[Finding]:
    """Whether the last turn's answer fits one of the response formats in `request`.

    An earlier turn may have been asked for in another format, and is not judged.
    """
    formats = [
        shape
        for message in request
        for part in message.content
        if isinstance(part, DeveloperContent)
        for shape in part.response_formats or ()
    ]
    if not formats:
        return
    for index in range(last_turn_start(messages), len(messages)):
        if not ends_turn(messages[index]):
            continue
        faults = [find_fault_in_json(shape.json_schema, messages[index].text) for shape in formats]
        if None in faults:
            continue
        doubt = next((fault for fault in faults if fault and not fault.is_certain), None)
        if doubt:
            text = f"The answer may not fit its response format: {doubt}."
            yield Finding("answer-not-checked", "warning", text, index)
        else:
            text = f'The answer breaks the response format "{formats[0].name}": {faults[0]}.'
            yield Finding("answer-breaks-format", "error", text, index)


def tools_of_output(messages: list[Message], request: list[Message]) -> dict[str, Tool] | None:
    """The tools that parsed output may call, or None if nothing tells which there are.

    A whole prompt declares its own, even if none. Output alone goes by its `request`.
    """
    if any(message.author.role in (Role.SYSTEM, Role.DEVELOPER) for message in messages):
        return declared_tools(messages)
    return declared_tools(request) or None


def _bad_channels(messages: list[Message]) -> Iterator[Finding]:
    valid = list(CHANNELS)
    is_required = True
    for index, message in enumerate(messages):
        for part in message.content:
            if isinstance(part, SystemContent):
                config = part.channel_config
                valid = config.valid_channels if config else []
                is_required = bool(config and config.channel_required and valid)
        if message.author.role != Role.ASSISTANT:
            continue
        if message.channel is None and is_required:
            text = f"The assistant's message has no channel. Use one of {', '.join(valid)}."
            yield Finding("missing-channel", "error", text, index)
        elif message.channel is not None and valid and message.channel not in valid:
            text = f'"{message.channel}" is not a valid channel. Use one of {", ".join(valid)}.'
            yield Finding("unknown-channel", "error", text, index)
