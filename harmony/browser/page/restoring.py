"""A rendered prompt as a conversation that renders to it again, or with a list of what differs."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from typing import NamedTuple, TypedDict, cast

from harmony.browser.page.cards import ClassifiedCard, to_card
from harmony.browser.page.requests import SettingsRead
from harmony.browser.page.session import Dialect, LogSwitches, Mode, Schemas, Session, Switches
from harmony.chat import Conversation, DeveloperContent, Role
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError
from harmony.lint import Difference, encoding_of, prompt_differences
from harmony.tokens import RETURN, SPELLINGS, START, START_OF_TEXT

TextOrIds = str | list[int]

_MAX_LISTED = 20
_AS_A_MODEL_LEFT_IT: tuple[LogSwitches, ...] = (
    {"old_reasoning": "kept"},
    {"calls": "channel-first"},
)
# The linter's own sentence for this lists token ids.
_CUT_OTHERWISE = "The text is the same, but it is cut into tokens at other places."
_NAMES_OF_SIDES = ("the conversation's prompt", "the original")


class _DraftMessages(TypedDict):
    messages: list[ClassifiedCard]


class OpenedDraft(_DraftMessages, SettingsRead, total=False):
    """The fields of the page's draft that opening something sets. `theirs` is for Compare.

    `original` is the JSON that was opened, to which exports apply the edits.
    """

    options: Switches
    notes: list[str]
    theirs: str
    original: str | None


class Restored(NamedTuple):
    """A conversation read from a prompt, and how its own prompt differs from that one."""

    conversation: Conversation
    switches: Switches
    differences: list[Difference]

    def distance(self) -> tuple[int, int]:
        """Less is closer: the differences, and then the namespaces whose tools stayed text."""
        kept_as_text = 0
        for message in self.conversation.messages:
            for part in message.content:
                if isinstance(part, DeveloperContent) and part.tools:
                    kept_as_text += sum(not namespace.tools for namespace in part.tools.values())
        return len(self.differences), kept_as_text

    def draft(self, original: TextOrIds) -> OpenedDraft:
        """If anything differs, the draft says so and has the original ready in Compare."""
        messages = [to_card(message) for message in self.conversation.messages]
        draft: OpenedDraft = {"messages": messages, "options": self.switches}
        if self.differences:
            warning = "This does not render to quite the tokens that were opened. See Compare."
            draft["notes"] = [warning, *list_differences(self.differences)]
            draft["theirs"] = str(original)
        return draft


def from_first_message(encoding: HarmonyEncoding, prompt: TextOrIds) -> TextOrIds | None:
    """A prompt from its first `<|start|>` on.

    None if it has none, or if more than white space and `<|startoftext|>` stands before that.
    """
    body: TextOrIds
    if isinstance(prompt, str):
        lead, start, rest = prompt.partition(SPELLINGS[START])
        body = start + rest
    else:
        at = prompt.index(START) if START in prompt else len(prompt)
        lead = encoding.decode(prompt[:at])
        body = prompt[at:]
    lead = lead.replace(SPELLINGS[START_OF_TEXT], "").strip().strip("\ufeff")
    return body if body and not lead else None


def restore(session: Session, prompt: TextOrIds, switches: Switches) -> Restored:
    """Read a prompt with the switches that come closest: the page's own, if none does better."""
    body = from_first_message(session.encoding, prompt) or prompt
    own_encoding = session.encoding_for(switches)
    # Whatever stood before the first message is one difference, under any switches.
    best_possible = (0 if body == prompt else 1, 0)

    candidates = []
    with suppress(HarmonyError):
        own = _restore_with(session, body, prompt, switches)
        if own.distance() <= best_possible:
            return own
        candidates.append(own)
    likeliest = encoding_of(own_encoding, body)
    other: Switches = {
        **switches,
        "dialect": cast(Dialect, likeliest.dialect),
        "schemas": cast(Schemas, likeliest.schemas),
    }
    candidates.append(_restore_with(session, body, prompt, other))
    return min(candidates, key=Restored.distance)


def _restore_with(
    session: Session, body: TextOrIds, prompt: TextOrIds, switches: Switches
) -> Restored:
    """With the dialect and the schemas of `switches`, and the others as the prompt shows them."""
    chosen: Switches = {
        "mode": "completion",
        "dialect": switches["dialect"],
        "schemas": switches["schemas"],
        "context_length": switches["context_length"],
    }
    parsed = session.encoding_for(chosen).parse(body)
    chosen["mode"] = _mode_of(parsed.text, parsed.conversation, parsed.stop)

    def restored(tried: Switches) -> Restored:
        encoding = session.encoding_for(tried)
        differences = prompt_differences(
            encoding, parsed.conversation, prompt, mode=tried["mode"], names=_NAMES_OF_SIDES
        )
        return Restored(parsed.conversation, tried, differences)

    best = restored(chosen)
    for change in _AS_A_MODEL_LEFT_IT:
        if best.differences:
            best = min(best, restored({**best.switches, **change}), key=Restored.distance)
    return best


def _mode_of(text: str, conversation: Conversation, stop: str | None) -> Mode:
    """What a prompt was rendered for, as its end tells. `stop` closed its last message."""
    if text.rstrip().endswith(SPELLINGS[START] + Role.ASSISTANT.value):
        return "completion"
    messages = conversation.messages
    if messages and messages[-1].author.role == Role.ASSISTANT:
        return "prefill" if stop is None else "training"
    return "training" if stop == SPELLINGS[RETURN] else "completion"


def list_differences(differences: list[Difference]) -> list[str]:
    """One sentence for each explanation, with the first message that it concerns."""
    counts: Counter[str] = Counter()
    first_places: dict[str, int | None] = {}
    for difference in differences:
        is_of_ids = difference.code.endswith("token-boundaries")
        explanation = _CUT_OTHERWISE if is_of_ids else difference.message
        counts[explanation] += 1
        first_places.setdefault(explanation, difference.message_index)

    lines = []
    for explanation, index in first_places.items():
        line = explanation if index is None else f"Message {index + 1}: {explanation}"
        if counts[explanation] > 1:
            line += f" That happens {counts[explanation]:,} times."
        lines.append(line)
    return shorten_list(lines)


def shorten_list(lines: list[str]) -> list[str]:
    """The first lines of a list of notes, and then how many more there are."""
    if len(lines) <= _MAX_LISTED:
        return lines
    return [*lines[:_MAX_LISTED], f"And {len(lines) - _MAX_LISTED:,} more."]
