"""The conversation in each form that the page copies or downloads, and what that form loses."""

from __future__ import annotations

import json
from typing import Literal, TypedDict

from harmony import defaults
from harmony.browser.original import apply_edits
from harmony.browser.page import python_code
from harmony.browser.page.cards import Card, to_conversation
from harmony.browser.page.failures import describe_error
from harmony.browser.page.files import write_json
from harmony.browser.page.losses import describe_changes, describe_unapplied
from harmony.browser.page.requests import (
    SettingsToWrite,
    list_fields_lost,
    request_in,
    with_other_fields,
    write_settings,
)
from harmony.browser.page.restoring import TextOrIds, list_differences, restore, shorten_list
from harmony.browser.page.session import Call, Switches, describe_switches, method
from harmony.chat import Conversation
from harmony.errors import HarmonyError
from harmony.files import Row, read_output, read_rows
from harmony.lint import prompt_differences
from harmony.nesting import Json
from harmony.openai import to_chat_request, to_responses_request
from harmony.render.history import without_old_reasoning

ExportFormat = Literal["prompt", "ids", "harmony", "chat", "responses", "python"]

_REQUEST_WRITERS = {"chat": to_chat_request, "responses": to_responses_request}
_WRITTEN_ANEW = (
    "The edits had no place in the request that was opened. So its messages and tools are written "
    "anew, with new ids and none of their other fields."
)
_DEFAULT_SWITCHES = {
    "mode": defaults.MODE,
    "dialect": defaults.DIALECT,
    "schemas": defaults.SCHEMAS,
    "calls": "recipient-first",
    "old_reasoning": "dropped",
}


class ExportedText(TypedDict):
    """`losses` has a sentence for each thing that the format leaves out or changes."""

    text: str
    losses: list[str]


@method
def write(
    call: Call,
    format: ExportFormat,
    messages: list[Card],
    options: Switches,
    request: SettingsToWrite,
    original: str | None = None,
) -> ExportedText:
    """The conversation in a format. `request` has what only an API request can hold.

    `original` is the JSON that the conversation was opened from.
    """
    conversation = to_conversation(messages)
    is_request = format in _REQUEST_WRITERS
    losses: list[str] = []
    if is_request:
        text, losses = _write_request(format, conversation, request, original)
    elif format == "harmony":
        text = write_json(call, messages)
        losses = _losses_of_file(conversation, text)
    elif format == "python":
        text = python_code.write_script(conversation, options)
        if options.get("calls") == "channel-first":
            losses = ["Its calls have their recipient before their channel."]
    else:
        text, losses = _write_prompt(call, conversation, options, as_ids=format == "ids")
    losses = shorten_list(losses)

    changed_switches = {
        name: options.get(name)
        for name, default in _DEFAULT_SWITCHES.items()
        if options.get(name, default) != default
    }
    if changed_switches and (is_request or format == "harmony"):
        words = describe_switches(changed_switches)
        losses.append(f"The switches: the prompt on the page has {words}.")
    if not is_request and any(request.values()):
        losses.append("The settings of a request: its model, sampling and strictness.")
    return {"text": text, "losses": losses}


@method
def prompt_text(call: Call, messages: list[Card], options: Switches) -> str:
    """The prompt as text, for the clipboard."""
    encoding = call.session.encoding_for(options)
    prompt = encoding.render_prompt(to_conversation(messages), options["mode"])
    return prompt.exact_text("Show it as IDs, and copy those.")


@method
def notebook(call: Call, messages: list[Card], options: Switches) -> str:
    """A notebook, as JSON, that builds the conversation and renders it."""
    return json.dumps(python_code.write_notebook(to_conversation(messages), options))


def _write_request(
    api: str, conversation: Conversation, settings: SettingsToWrite, original: str | None
) -> tuple[str, list[str]]:
    """The original with the edits, if it is a request of this API. Otherwise a new request."""
    opened = Row(original, 1, "the original").value() if original else None
    opened = request_in(opened) if isinstance(opened, dict) else {}
    request = _REQUEST_WRITERS[api](conversation)
    losses = _losses_of_file(conversation, json.dumps(request))
    if not _is_request_of(api, opened):
        losses += list_fields_lost(opened)
    else:
        edited = apply_edits(json.dumps(opened), conversation)
        unapplied = describe_unapplied(edited)
        # Old reasoning is in both, so it must not count against the new request alone.
        sent = Conversation(messages=without_old_reasoning(conversation.messages))
        if len(unapplied) <= len(_losses_of_file(sent, json.dumps(request))):
            request = edited.value
            losses = unapplied
        else:
            request = with_other_fields(request, opened)
            losses.append(_WRITTEN_ANEW)
    losses += write_settings(request, api, settings)
    return json.dumps(request, indent=2, ensure_ascii=False) + "\n", losses


def _is_request_of(api: str, value: Json) -> bool:
    if ("input" if api == "responses" else "messages") not in value:
        return False
    try:
        return Row(json.dumps(value), 1, "the original").read().shape == "openai"
    except HarmonyError:
        return False


def _losses_of_file(conversation: Conversation, text: str) -> list[str]:
    try:
        opened = read_rows(text, "The file")[0].read().conversation
    except HarmonyError as error:
        return [f"It cannot be opened again. {describe_error(error)}"]
    return describe_changes(conversation, opened)


def _write_prompt(
    call: Call, conversation: Conversation, switches: Switches, *, as_ids: bool
) -> tuple[str, list[str]]:
    prompt = call.session.encoding_for(switches).render_prompt(conversation, switches["mode"])
    if as_ids:
        text = json.dumps(prompt.tokens) + "\n"
    else:
        text = prompt.exact_text("Export Token IDs instead, which keep the two apart.")

    losses = [
        f"Message {index + 1}: this reasoning is dropped from the prompt."
        for index, span in enumerate(prompt.spans)
        if span.dropped
    ]
    if conversation.messages:
        read_back = prompt.tokens if as_ids else read_output(text)
        losses += _losses_of_prompt(call, read_back, prompt.tokens, switches)
    return text, losses


def _losses_of_prompt(
    call: Call, read_back: TextOrIds, tokens: list[int], switches: Switches
) -> list[str]:
    """How the prompt of an export that is opened again differs from the page's `tokens`."""
    opened = restore(call.session, read_back, switches)
    differences = prompt_differences(
        call.session.encoding_for(opened.switches),
        opened.conversation,
        tokens,
        mode=opened.switches["mode"],
        names=("the file, opened again,", "the prompt on the page"),
    )
    return list_differences(differences)
