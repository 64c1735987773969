"""The Compare view: every difference from another prompt, gathered by its explanation."""

from __future__ import annotations

from collections import defaultdict
from typing import TypedDict, cast

from harmony.browser.page.pasted import read_pasted
from harmony.browser.page.prompt import last_rendered
from harmony.browser.page.restoring import TextOrIds
from harmony.browser.page.session import (
    Call,
    Dialect,
    Mode,
    Schemas,
    Switches,
    describe_switches,
    method,
)
from harmony.chat import Conversation
from harmony.encoding import HarmonyEncoding
from harmony.lint import Difference, encoding_of, prompt_differences
from harmony.lint.alignment import shared_start
from harmony.lint.compare import matching_options

_MODES = ("completion", "prefill", "training")
_PLACES_SHOWN = 3
# These three count characters.
_CONTEXT_SHOWN = 40
_LONGEST_SHOWN = 2000
_ENOUGH_TO_TELL_THE_DIALECT = 50_000  # The tools and the first turns.


class DifferingPlace(TypedDict):
    """What each side has, between the text that they share. `line` is the other prompt's."""

    message_index: int | None
    line: int
    before: str
    ours: str
    theirs: str
    after: str


class DifferenceGroup(TypedDict):
    """The differences that have one explanation. `places` has the first few."""

    code: str
    message: str
    count: int
    places: list[DifferingPlace]


class SwitchChanges(TypedDict, total=False):
    mode: Mode
    dialect: Dialect
    schemas: Schemas


class BetterSwitches(TypedDict):
    """Switches with which ours would be the same or, if `is_partial`, in the same dialect."""

    options: SwitchChanges
    words: str
    is_partial: bool


class PromptComparison(TypedDict):
    """`more` is how many more groups there are than were asked for."""

    unwrapping: list[str]
    as_ids: bool
    count: int
    groups: list[DifferenceGroup]
    more: int
    remedy: BetterSwitches | None


@method
def compare(call: Call, text: str, unwrap: bool, limit: int) -> PromptComparison:
    """Set the prompt that was rendered last against `text`, and give up to `limit` groups."""
    conversation, switches = last_rendered(call)
    encoding = call.session.encoding_for(switches)
    pasted = read_pasted(text, "The other prompt", unwrap=unwrap)
    other = pasted.output.value
    differences = prompt_differences(encoding, conversation, other, mode=switches["mode"])

    by_explanation: dict[tuple[str, str], list[Difference]] = defaultdict(list)
    for difference in differences:
        by_explanation[difference.code, difference.message].append(difference)

    ours = encoding.render_prompt(conversation, switches["mode"]).text
    theirs = other if isinstance(other, str) else encoding.decode(other)
    groups: list[DifferenceGroup] = []
    for (code, message), alike in list(by_explanation.items())[:limit]:
        places = [
            place_of(ours, theirs, difference.ours, difference.theirs, difference.message_index)
            for difference in alike[:_PLACES_SHOWN]
        ]
        groups.append({"code": code, "message": message, "count": len(alike), "places": places})

    remedy = None
    if differences:
        remedy = _find_better_switches(encoding, conversation, switches, other, theirs)
    return {
        "unwrapping": pasted.unwrapping,
        "as_ids": not isinstance(other, str),
        "count": len(differences),
        "groups": groups,
        "more": len(by_explanation) - len(groups),
        "remedy": remedy,
    }


def _find_better_switches(
    encoding: HarmonyEncoding,
    conversation: Conversation,
    switches: Switches,
    other: TextOrIds,
    other_text: str,
) -> BetterSwitches | None:
    wanted = matching_options(encoding, conversation, other, (switches["mode"], *_MODES))
    is_partial = not wanted
    if not wanted:
        opening = other_text[:_ENOUGH_TO_TELL_THE_DIALECT]
        wanted = {"dialect": encoding_of(encoding, opening).dialect}
    changes = {name: choice for name, choice in wanted.items() if choice != switches.get(name)}
    if not changes:
        return None
    return {
        "options": cast(SwitchChanges, changes),
        "words": describe_switches(changes),
        "is_partial": is_partial,
    }


def place_of(
    ours: str, theirs: str, our_span: range, their_span: range, message_index: int | None = None
) -> DifferingPlace:
    our_before, our_text, our_after = _with_context(ours, our_span)
    their_before, their_text, their_after = _with_context(theirs, their_span)
    # What both have just before it is what both start with, when read backwards.
    before = _shared_line_start(our_before[::-1], their_before[::-1])[::-1]
    return {
        "message_index": message_index,
        "line": theirs.count("\n", 0, their_span.start) + 1,
        "before": before,
        "ours": _shorten_text(our_text),
        "theirs": _shorten_text(their_text),
        "after": _shared_line_start(our_after, their_after),
    }


def _with_context(text: str, span: range) -> tuple[str, str, str]:
    """The text just before a span, in it, and just after it."""
    before = text[max(0, span.start - _CONTEXT_SHOWN) : span.start]
    after = text[span.stop : span.stop + _CONTEXT_SHOWN]
    return before, text[span.start : span.stop], after


def _shared_line_start(ours: str, theirs: str) -> str:
    """What both start with, as far as the end of its line."""
    shared = ours[: shared_start(ours, theirs)]
    line = shared.partition("\n")[0]
    return f"{line}…" if len(line) == _CONTEXT_SHOWN else line


def _shorten_text(text: str) -> str:
    if len(text) <= _LONGEST_SHOWN:
        return text
    half = _LONGEST_SHOWN // 2
    return f"{text[:half]}⟦{len(text) - 2 * half:,}·more·characters⟧{text[-half:]}"
