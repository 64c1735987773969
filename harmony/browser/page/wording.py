"""The library speaks of its classes and arguments. The page has its own names for those."""

from __future__ import annotations

import re

from harmony.browser.page.session import Json

_ERRORS = {
    r"Tools should have a name!.*": "A tool's result needs the name of its tool. Fill in its name.",
    r"SystemContent may only appear .*": (
        "These settings belong in a system message. Change the role back, or delete the message."
    ),
    r"DeveloperContent may only appear .*": (
        "Instructions and tools belong in a developer message. "
        "Change the role back, or delete the message."
    ),
}
# Advice for the command line, which a page cannot follow, and JavaScript's word for any failure.
_NOT_HERE = re.compile(
    r" \(with --remote-model, or model=\)|, or, if it is only slow, set \w+ to more seconds"
    r"| \(TypeError: [^()]*\)"
)
_SWITCH = re.compile(r'\b(dialect|schemas)="(\w+)"')
_CHOICES = {"oss": "oss"}


def in_page_words(error: Exception) -> str:
    """Without the message's place, which the page gets as data and counts from 1."""
    text = str(error)
    if (index := getattr(error, "message_index", None)) is not None:
        text = text.removesuffix(f" (in messages[{index}])").removeprefix(f"messages[{index}]: ")
    for pattern, sentence in _ERRORS.items():
        if re.fullmatch(pattern, text):
            return sentence
    return finding_in_page_words(_NOT_HERE.sub("", text))


def finding_in_page_words(text: str) -> str:
    return _SWITCH.sub(lambda found: switches({found[1]: found[2]}), text)


def switches(options: Json) -> str:
    """Such as "Mode set to Prefill and Dialect set to oss"."""
    return " and ".join(
        f"{name.title()} set to {_CHOICES.get(choice, choice.title())}"
        for name, choice in options.items()
    )
