"""A rendered prompt as a conversation that renders to it again, or with a list of what differs."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from harmony.browser.page.cards import to_card
from harmony.browser.page.session import Json, Session
from harmony.chat import Conversation, DeveloperContent, Role
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError
from harmony.lint import Difference, encoding_of, prompt_differences
from harmony.tokens import RETURN, SPELLINGS, START, START_OF_TEXT

_MAX_LISTED = 20
_NAMES = ("the conversation's prompt", "the original")


class Restored(NamedTuple):
    conversation: Conversation
    options: Json
    differences: list[Difference]

    def distance(self) -> tuple[int, int]:
        """How many differences it has, and how many namespaces of tools that stayed text."""
        parts = (part for message in self.conversation.messages for part in message.content)
        declared = (part.tools or {} for part in parts if isinstance(part, DeveloperContent))
        as_text = sum(not namespace.tools for tools in declared for namespace in tools.values())
        return len(self.differences), as_text

    def draft(self, original: str | list[int]) -> Json:
        """See `Read` in web/src/page/state/files.ts."""
        messages = [to_card(message) for message in self.conversation.messages]
        draft = {"messages": messages, "options": self.options}
        if not self.differences:
            return draft
        opening = "This does not render to quite the tokens that were opened. See Compare."
        theirs = original if isinstance(original, str) else str(original)
        return {**draft, "theirs": theirs, "notes": [opening, *listed(self.differences)]}


def without_lead(encoding: HarmonyEncoding, prompt: str | list[int]) -> str | list[int] | None:
    """From its first `<|start|>`, if only white space or `<|startoftext|>` stands before that."""
    if isinstance(prompt, str):
        lead, start, rest = prompt.partition(SPELLINGS[START])
        body: str | list[int] = start + rest
    else:
        at = prompt.index(START) if START in prompt else len(prompt)
        lead, body = encoding.decode(prompt[:at]), prompt[at:]
    is_blank = not lead.replace(SPELLINGS[START_OF_TEXT], "").strip().strip("\ufeff")
    return body if body and is_blank else None


def restore(session: Session, prompt: str | list[int], options: Json) -> Restored:
    """With the switches that come closest, the page's own if those do as well as any."""
    body = without_lead(session.encoding, prompt) or prompt
    own = session.encoding_for(options)
    found = []
    with suppress(HarmonyError):
        found.append(_restore_with(own, body, prompt, options))
        if found[0].distance() <= (body != prompt, 0):
            return found[0]
    found.append(_restore_with(encoding_of(own, body), body, prompt, options))
    return min(found, key=Restored.distance)


def _restore_with(
    encoding: HarmonyEncoding, body: str | list[int], prompt: str | list[int], options: Json
) -> Restored:
    parsed = encoding.parse(body)
    conversation = parsed.conversation
    mode = _mode_of(parsed.text, conversation, parsed.stop)
    chosen = {**options, "mode": mode, "dialect": encoding.dialect, "schemas": encoding.schemas}
    found = prompt_differences(encoding, conversation, prompt, mode=mode, names=_NAMES)
    return Restored(conversation, chosen, found)


def _mode_of(text: str, conversation: Conversation, stop: str | None) -> str:
    """A prompt's end tells what it was rendered for."""
    roles = [message.author.role for message in conversation.messages]
    if text.rstrip().endswith(SPELLINGS[START] + Role.ASSISTANT.value):
        return "completion"
    if stop is None and roles[-1:] == [Role.ASSISTANT]:
        return "prefill"
    return (
        "training" if stop == SPELLINGS[RETURN] or roles[-1:] == [Role.ASSISTANT] else "completion"
    )


def listed(differences: list[Difference]) -> list[str]:
    """One sentence for each explanation."""
    counts = Counter(difference.message for difference in differences)
    first = {d.message: d.message_index for d in reversed(differences)}
    lines = [
        ("" if (index := first[text]) is None else f"Message {index + 1}: ")
        + text
        + (f" That happens {times:,} times." if times > 1 else "")
        for text, times in counts.items()
    ]
    return shortened(lines)


def shortened(lines: list[str]) -> list[str]:
    more = len(lines) - _MAX_LISTED
    return [*lines[:_MAX_LISTED], f"And {more:,} more."] if more > 0 else lines
