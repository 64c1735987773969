"""Takes reasoning out of an answer's text, where a server or a model has put it there in tags."""

from __future__ import annotations

from harmony.events import Kind, Text

_NAMES = ("think", "thinking", "reasoning")
_CLOSING_TAGS = {f"<{name}>": f"</{name}>" for name in _NAMES}


class ReasoningTags:
    """Takes text in pieces, which may be cut inside a tag.

    Only tags before the answer count: later ones are the answer's own words. There may be several,
    since Bedrock wraps each chunk of its reasoning by itself. One that never closes holds the rest.
    """

    def __init__(self) -> None:
        self._held = ""
        self._closing_tag: str | None = None
        self._has_reasoned = False
        self._is_answering = False

    def feed(self, piece: str) -> list[Text]:
        if self._is_answering:
            return _texts("answer", piece)
        self._held += piece
        found: list[Text] = []
        while True:
            if self._closing_tag:
                found += self._take_reasoning(self._closing_tag)
            if self._closing_tag or not self._take_opening_tag():
                break
        if not self._closing_tag and not self._may_open_a_tag():
            found += self.finish()
        return found

    def finish(self) -> list[Text]:
        """The text that was held back, now that it cannot be the start of a tag."""
        held = self._held
        self._held = ""
        if self._closing_tag:
            return _texts("reasoning", held)
        self._is_answering = True
        return _texts("answer", held.lstrip() if self._has_reasoned else held)

    def _take_opening_tag(self) -> bool:
        text = self._held.lstrip()
        for opening, closing in _CLOSING_TAGS.items():
            if text.startswith(opening):
                self._held = text.removeprefix(opening)
                self._closing_tag = closing
                self._has_reasoned = True
                return True
        return False

    def _may_open_a_tag(self) -> bool:
        return any(opening.startswith(self._held.lstrip()) for opening in _CLOSING_TAGS)

    def _take_reasoning(self, closing_tag: str) -> list[Text]:
        reasoning, tag, rest = self._held.partition(closing_tag)
        if tag:
            self._closing_tag = None
        else:
            last_bracket = reasoning.rfind("<")
            if last_bracket >= 0 and closing_tag.startswith(reasoning[last_bracket:]):
                rest = reasoning[last_bracket:]
                reasoning = reasoning[:last_bracket]
        self._held = rest
        return _texts("reasoning", reasoning)


def split_reasoning(text: str) -> tuple[str, str]:
    """The reasoning in the tags that a whole text begins with, and the answer after them."""
    tags = ReasoningTags()
    pieces = tags.feed(text) + tags.finish()
    reasoning = "".join(piece.text for piece in pieces if piece.kind == "reasoning")
    answer = "".join(piece.text for piece in pieces if piece.kind == "answer")
    return reasoning, answer


def _texts(kind: Kind, text: str) -> list[Text]:
    return [Text(kind, text)] if text else []
