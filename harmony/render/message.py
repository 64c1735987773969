"""One message to tokens. Each part is tokenised on its own, as in the reference."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from harmony.chat import Content, DeveloperContent, Message, Role, SystemContent, TextContent
from harmony.errors import HarmonyError, InputError
from harmony.render.history import namespaces_of
from harmony.render.settings import developer_text, system_text
from harmony.render.tools import Style, check_growth
from harmony.tokens import CALL, CHANNEL, CONSTRAIN, END, MESSAGE, SPELLINGS, START

_CONSTRAIN_MARK = SPELLINGS[CONSTRAIN]
_ASSISTANT = Role.ASSISTANT


class MessageRenderer:
    """Everything is cached by value, so a message that is changed in place is never stale."""

    def __init__(self, tokens_of: Mapping[str, Sequence[int]], style: Style) -> None:
        self._tokens_of = tokens_of
        self._style = style
        self._header = lru_cache(maxsize=1024)(self._render_header)

    def append(self, tokens: list[int], message: Message, has_functions: bool) -> int:
        """Add a message to `tokens`. Returns the position at which its body starts."""
        author = message.author
        recipient = message.recipient
        role = author.role
        tokens += self._header(role, author.name, recipient, message.channel, message.content_type)
        body_start = len(tokens)
        for part in message.content:
            if type(part) is TextContent:
                tokens += self._tokens_of[part.text]
            else:
                tokens += self._tokens_of[content_text(part, role, self._style, has_functions)]
        tokens.append(CALL if recipient is not None and role == _ASSISTANT else END)
        return body_start

    def check_tools(self, declaring: Sequence[Message]) -> None:
        """Bound the tools of several messages together. Each bounds its own as it is written."""
        if len(declaring) > 1:
            check_growth((namespace for _, namespace in namespaces_of(declaring)), self._style)

    def opening(self, role: Role) -> list[int]:
        return [START, *self._tokens_of[Role(role).value]]

    def _render_header(
        self,
        role: Role,
        name: str | None,
        recipient: str | None,
        channel: str | None,
        content_type: str | None,
    ) -> tuple[int, ...]:
        text = self._tokens_of
        if role != Role.TOOL:
            author = self.opening(role) + ([] if name is None else [*text[":" + name]])
        elif name is None:
            raise HarmonyError(
                "Tools should have a name!",
                code="tool-without-name",
                remedy="Use Author.new(Role.TOOL, name).",
            )
        else:
            author = [START, *text[name]]
        to = [] if recipient is None or recipient == "all" else [*text[" to=" + recipient]]
        on = [] if channel is None else [CHANNEL, *text[channel]]
        rules = self._style.rules
        is_swapped = rules.recipient_follows_commentary and channel == "commentary"
        is_swapped = is_swapped or (self._style.channel_leads_calls and role == _ASSISTANT)
        route = on + to if is_swapped else to + on
        if content_type is None:
            kind = []
        elif rules.constrains_every_content_type or content_type.startswith(_CONSTRAIN_MARK):
            kind = [*text[" "], CONSTRAIN, *text[content_type.removeprefix(_CONSTRAIN_MARK)]]
        else:
            kind = [*text[" " + content_type]]
        return (*author, *route, *kind, MESSAGE)


def content_text(part: Content, role: Role, style: Style, has_functions: bool) -> str:
    if isinstance(part, TextContent):
        return part.text
    if isinstance(part, SystemContent):
        _check_home("SystemContent", Role.SYSTEM, role)
        return system_text(part, style, has_functions)
    if isinstance(part, DeveloperContent):
        _check_home("DeveloperContent", Role.DEVELOPER, role)
        return developer_text(part, style)
    raise InputError(
        "A message holds TextContent, SystemContent or DeveloperContent, "
        f"not {type(part).__name__}."
    )


def _check_home(kind: str, home: Role, role: Role) -> None:
    if role != home:
        found = Role(role).value.title()
        raise HarmonyError(
            f"{kind} may only appear in {home.value} messages, found in {found}",
            code=f"misplaced-{home.value}-content",
        )
