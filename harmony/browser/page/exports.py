"""The conversation in each form that the page copies or downloads, and what that form loses."""

from __future__ import annotations

import json

from harmony import defaults
from harmony.browser.page import python_code
from harmony.browser.page.cards import to_conversation
from harmony.browser.page.files import write_json
from harmony.browser.page.losses import changes
from harmony.browser.page.requests import write_settings
from harmony.browser.page.restoring import restore, shortened
from harmony.browser.page.session import Call, Json
from harmony.browser.page.wording import in_page_words, switches
from harmony.chat import Conversation
from harmony.errors import HarmonyError
from harmony.files import read_output, read_rows
from harmony.lint import prompt_differences
from harmony.openai import to_chat_request, to_responses_request

_REQUESTS = {"chat": to_chat_request, "responses": to_responses_request}
_DEFAULT_SWITCHES = {
    "mode": defaults.MODE,
    "dialect": defaults.DIALECT,
    "schemas": defaults.SCHEMAS,
}
_COPY_IDS = "Show it as IDs, and copy those."
_USE_IDS = "Export Token IDs instead, which keep the two apart."


def write(call: Call, format: str, messages: list[Json], options: Json, request: Json) -> Json:
    """`request` has the `model`, `sampling` and `strict` that only an API request can hold."""
    conversation = to_conversation(messages)
    if format in _REQUESTS:
        text, losses = _as_request(format, conversation, **request)
    elif format == "harmony":
        text = write_json(call, messages)
        losses = _read_back(conversation, text)
    elif format == "python":
        text, losses = python_code.script(conversation, options), []
    else:
        text, losses = _as_prompt(call, conversation, options, as_ids=format == "ids")
    losses = shortened(losses)
    chosen = {
        name: options[name] for name, usual in _DEFAULT_SWITCHES.items() if options[name] != usual
    }
    if chosen and format in (*_REQUESTS, "harmony"):
        losses.append(f"The switches: the prompt on the page has {switches(chosen)}.")
    if format not in _REQUESTS and any(request.values()):
        losses.append("The settings of a request: its model, sampling and strictness.")
    return {"text": text, "losses": losses}


def prompt_text(call: Call, messages: list[Json], options: Json) -> str:
    """The prompt as text, for the clipboard."""
    encoding = call.session.encoding_for(options)
    return encoding.render_prompt(to_conversation(messages), options["mode"]).exact_text(_COPY_IDS)


def notebook(call: Call, messages: list[Json], options: Json) -> str:
    return json.dumps(python_code.notebook(to_conversation(messages), options))


def _as_request(
    format: str, conversation: Conversation, model: str | None, sampling: Json, strict: list[str]
) -> tuple[str, list[str]]:
    request = _REQUESTS[format](conversation, **({"model": model} if model else {}))
    notes = write_settings(request, format, sampling, strict)
    text = json.dumps(request, indent=2, ensure_ascii=False) + "\n"
    return text, _read_back(conversation, text) + notes


def _read_back(conversation: Conversation, text: str) -> list[str]:
    try:
        return changes(conversation, read_rows(text, "The file")[0].read().conversation)
    except HarmonyError as error:
        return [f"It cannot be opened again. {in_page_words(error)}"]


def _as_prompt(
    call: Call, conversation: Conversation, options: Json, *, as_ids: bool
) -> tuple[str, list[str]]:
    prompt = call.session.encoding_for(options).render_prompt(conversation, options["mode"])
    text = json.dumps(prompt.tokens) + "\n" if as_ids else prompt.exact_text(_USE_IDS)
    losses = [
        f"Message {index + 1}: this reasoning is dropped from the prompt."
        for index, span in enumerate(prompt.spans)
        if span.dropped
    ]
    if conversation.messages:
        opened = restore(
            call.session, prompt.tokens if as_ids else read_output(prompt.text), options
        )
        encoding = call.session.encoding_for(opened.options)
        names = ("the file, opened again,", "the prompt on the page")
        found = prompt_differences(
            encoding, opened.conversation, prompt.tokens, mode=opened.options["mode"], names=names
        )
        losses += dict.fromkeys(difference.message for difference in found)
    return text, losses
