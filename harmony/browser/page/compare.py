"""The Compare view: every difference from another prompt, gathered by its explanation."""

from __future__ import annotations

from collections import defaultdict

from harmony.browser.page.pasted import read_pasted
from harmony.browser.page.prompt import last_rendered
from harmony.browser.page.session import Call, Json
from harmony.browser.page.wording import switches
from harmony.lint import Difference, encoding_of, prompt_differences
from harmony.lint.alignment import shared_start
from harmony.lint.compare import matching_options

MODES = ("completion", "prefill", "training")

_PLACES_SHOWN = 3
_CONTEXT = 40
_LONGEST_SHOWN = 2000
_TELLS_THE_DIALECT = 50_000  # Characters: the tools and the first turns.


def compare(call: Call, text: str, unwrap: bool, limit: int) -> Json:
    """See `Comparison` in web/src/page/debug/ComparePane.tsx."""
    conversation, options = last_rendered(call)
    encoding, mode = call.session.encoding_for(options), options["mode"]
    pasted = read_pasted(text, "The other prompt", unwrap=unwrap)
    other = pasted.output.value
    differences = prompt_differences(encoding, conversation, other, mode=mode)
    groups: dict[tuple[str, str], list[Difference]] = defaultdict(list)
    for difference in differences:
        groups[difference.code, difference.message].append(difference)

    ours = encoding.render_prompt(conversation, mode).text
    theirs = other if isinstance(other, str) else encoding.decode(other)
    shown = [
        {
            "code": code,
            "message": message,
            "count": len(found),
            "places": [_place(difference, ours, theirs) for difference in found[:_PLACES_SHOWN]],
        }
        for (code, message), found in list(groups.items())[:limit]
    ]
    remedy: Json | None = None
    if differences and (
        matching := matching_options(encoding, conversation, other, (mode, *MODES))
    ):
        changes = {name: choice for name, choice in matching.items() if choice != options[name]}
        remedy = {"options": changes, "words": switches(changes)}
    elif differences:
        dialect = encoding_of(encoding, theirs[:_TELLS_THE_DIALECT]).dialect
        if dialect != options["dialect"]:
            changes = {"dialect": dialect}
            remedy = {"options": changes, "words": switches(changes), "is_partial": True}
    return {
        "unwrapping": pasted.unwrapping,
        "as_ids": not isinstance(other, str),
        "count": len(differences),
        "groups": shown,
        "more": len(groups) - len(shown),
        "remedy": remedy,
    }


def _place(difference: Difference, ours: str, theirs: str) -> Json:
    a, b = difference.ours, difference.theirs
    before = (
        ours[max(0, a.start - _CONTEXT) : a.start],
        theirs[max(0, b.start - _CONTEXT) : b.start],
    )
    after = ours[a.stop : a.stop + _CONTEXT], theirs[b.stop : b.stop + _CONTEXT]
    return {
        "message_index": difference.message_index,
        "line": theirs.count("\n", 0, b.start) + 1,
        "before": _shared(before[0][::-1], before[1][::-1])[::-1],
        "ours": _shortened(ours[a.start : a.stop]),
        "theirs": _shortened(theirs[b.start : b.stop]),
        "after": _shared(*after),
    }


def _shared(ours: str, theirs: str) -> str:
    """What both start with, as far as the end of its line."""
    shared = ours[: shared_start(ours, theirs)].partition("\n")[0]
    return shared + "…" * (len(shared) == _CONTEXT)


def _shortened(text: str) -> str:
    if len(text) <= _LONGEST_SHOWN:
        return text
    half = _LONGEST_SHOWN // 2
    return f"{text[:half]}⟦{len(text) - 2 * half:,}·more·characters⟧{text[-half:]}"
