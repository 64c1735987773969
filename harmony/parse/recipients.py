"""Finds the tool that a damaged recipient means. It never guesses between two tools."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from harmony.chat import ToolDescription, ToolNamespaceConfig
from harmony.chat.content import CHANNELS
from harmony.chat.tools import FUNCTIONS
from harmony.errors import InputError
from harmony.parse.spelling import bare

Tools = Iterable[str | ToolDescription | ToolNamespaceConfig | Mapping[str, Any]]

PREFIX = FUNCTIONS + "."

_BUILT_IN = re.compile(r"python|(?:browser|container)\.\w+")
NAMESPACED = re.compile(r"\w+\.\w+")
_DAMAGED_PREFIX = re.compile(r"(?:(?:functions?|tools?)[./:]+)+", re.IGNORECASE)
_GLUED_ON = ("json", "code", *CHANNELS)
_NAME = re.compile(r"\w(?:[\w.:/-]*\w)?")


class DeclaredTools:
    def __init__(self, tools: Tools | None) -> None:
        given = [tools] if isinstance(tools, str) else tools or ()
        spellings = dict.fromkeys(spelt for tool in given for spelt in _recipients_of(tool))
        self.recipients = frozenset(recipient for spelt in spellings for recipient in spelt)
        self.only = next(iter(spellings))[0] if len(spellings) == 1 else None
        self._by_letters: dict[str, str | None] = {}
        for recipient in {spelt[0] for spelt in spellings}:
            letters = bare(recipient.removeprefix(PREFIX))
            self._by_letters[letters] = None if letters in self._by_letters else recipient

    def declared_as(self, written: str) -> str | None:
        """The one declared tool that `written` names, despite its prefix, case or trailing junk."""
        if written in self.recipients:
            return written
        name = _cleaned(written)
        if prefix := _DAMAGED_PREFIX.match(name):
            name = name[prefix.end() :]
        for stem in _stems(name):
            for recipient in (PREFIX + stem, stem) if prefix else (stem, PREFIX + stem):
                if recipient in self.recipients:
                    return recipient
            if found := self._by_letters.get(bare(stem)):
                return found
        return None

    def is_tool_name(self, word: str) -> bool:
        name = _cleaned(word)
        return bool(_BUILT_IN.fullmatch(name) or name.startswith(PREFIX) or self.declared_as(word))

    def resolve(self, written: str, channel: str | None) -> str:
        """What `written` should have been; empty if it holds no name at all."""
        if _BUILT_IN.fullmatch(written) and channel == "analysis":
            return written
        if declared := self.declared_as(written):
            return declared
        name = _cleaned(written)
        prefix = _DAMAGED_PREFIX.match(name)
        if prefix and prefix[0].lower().startswith("function"):
            return PREFIX + name[prefix.end() :]
        return "" if name == FUNCTIONS else name


def _recipients_of(tool: object) -> list[tuple[str, ...]]:
    """For each tool that `tool` declares, the recipients that rightly name it."""
    if isinstance(tool, ToolNamespaceConfig):
        return [(f"{tool.name}.{member.name}",) for member in tool.tools] or [(tool.name,)]
    if isinstance(tool, Mapping):  # OpenAI's two shapes of a tool.
        name = (tool.get("function") or tool).get("name") or tool.get("type")
    else:
        name = getattr(tool, "name", tool)
    if not isinstance(name, str):
        raise InputError(f"tools must be names or descriptions, not {type(name).__name__}.")
    if name.startswith(PREFIX):
        return [(name,)]
    # `browser.open` may be a namespace's tool, or a function with a dot in its name.
    if NAMESPACED.fullmatch(name) and (isinstance(tool, str) or _BUILT_IN.fullmatch(name)):
        return [(name, PREFIX + name)]
    return [(PREFIX + name,)]


def _cleaned(written: str) -> str:
    """Without the quotes, brackets or punctuation around the name, and what follows them."""
    found = _NAME.search(written)
    return found[0] if found else ""


def _stems(name: str) -> Iterator[str]:
    """The name, then the name without the header words that were glued to its end."""
    for _ in range(3):
        yield name
        suffix = next((word for word in _GLUED_ON if name.endswith(word)), None)
        # After an underscore the word is part of the name: `to_json` is no damaged `to`.
        if suffix is None or (name := name.removesuffix(suffix)).endswith("_"):
            return
