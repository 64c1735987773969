"""The messages of Amazon Bedrock's Converse API. A block has one key, which names its kind."""

from harmony.wire.requests import known_fields
from harmony.wire.requests.answers import add_reply_text
from harmony.wire.requests.anthropic import as_failure
from harmony.wire.requests.content import left_out
from harmony.wire.requests.declarations import Declarations
from harmony.wire.requests.history import History, json_text
from harmony.wire.requests.node import Node

_SETTINGS = known_fields.REQUEST | {
    *("modelId", "inferenceConfig", "guardrailConfig", "requestMetadata", "performanceConfig"),
    *("serviceTier", "additionalModelResponseFieldPaths"),
}


def add_request(request: Node, history: History) -> None:
    declared = history.declared
    request.ignore(_SETTINGS)
    declared.set_effort(request.get("additionalModelRequestFields").get("reasoning_effort"))
    for tool in request.get("toolConfig").ignore(("toolChoice",)).get("tools").items():
        if tool.ignore(("cachePoint",)).get("toolSpec"):
            _declare(tool.get("toolSpec"), declared)
    for block in request.get("system").items():
        history.add_instructions(block.ignore(("cachePoint",)).get("text").optional_text() or "")
    for message in request.get("messages").items():
        add_message(message, history)


def _declare(spec: Node, declared: Declarations) -> None:
    function = {
        "name": spec.get("name").text(),
        "description": spec.get("description").optional_text(),
        "parameters": spec.ignore(("strict",)).get("inputSchema").get("json").take(),
    }
    declared.add_tools(Node(function, spec.path))


def add_message(message: Node, history: History) -> None:
    role = message.get("role")
    if role.text() not in ("user", "assistant"):
        raise role.error(f'"{role.text()}" is no role. Use user or assistant.')
    texts = []
    calls = []
    with history.marked_as(message):
        for block in message.get("content").items():
            if block.get("toolUse"):
                calls.append(block.get("toolUse"))
            elif block.get("toolResult"):
                _add_result(block.get("toolResult"), history)
            elif block.get("reasoningContent"):
                _add_reasoning(block.get("reasoningContent"), history)
            elif block.get("cachePoint"):
                block.take()
            else:
                texts.append(_text_of(block, history.declared))
        if texts and role.text() == "user":
            history.add_user("\n\n".join(texts))
        elif texts:
            add_reply_text("\n\n".join(texts), message.get("content"), history)
        for call in calls:
            history.add_call(call, call.get("toolUseId").text(), arguments=call.get("input"))


def _add_reasoning(reasoning: Node, history: History) -> None:
    if reasoning.get("redactedContent").take():
        history.declared.warn(reasoning, "redacted reasoning cannot be read.")
    text = reasoning.get("reasoningText").ignore(("signature",)).get("text")
    history.add_reasoning(text.optional_text() or "")


def _add_result(result: Node, history: History) -> None:
    blocks = result.ignore(("status", "type")).get("content").items()
    text = "\n".join(_text_of(block, history.declared) for block in blocks)
    if result.get("status").value == "error":
        text = as_failure(text)
    history.add_result(result, result.get("toolUseId").text(), None, text)


def _text_of(block: Node, declared: Declarations) -> str:
    value = block.first("text", "json")
    if value:
        return json_text(value)
    kind = next(iter(block.mapping()), "empty")
    if not declared.is_lenient:
        raise block.error(f'Harmony holds only text here, not a block of type "{kind}".')
    return left_out(block, kind, declared)
