"""The rules that read a header that may be malformed, in the order of `REPAIR_RULES`."""

import re

from harmony.chat import Role
from harmony.chat.content import CHANNELS
from harmony.chat.message import NOT_TOOLS, is_call
from harmony.parse.header import (
    CHANNEL_MARK,
    CONSTRAIN_MARK,
    RECIPIENT_MARK,
    ROLES,
    Draft,
    Field,
    UnsettledField,
    split_fields,
)
from harmony.parse.recipients import PREFIX
from harmony.parse.spelling import bare, channel_meant, quoted, role_meant
from harmony.tokens import SPECIAL_SHAPE

JUNK = "junk-in-header"

_CONTENT_TYPES = ("json", "code", "text", "yaml", "xml", "markdown", "html", "csv")
_WORDS_FOR_A_TOOL = ("tool", "tools", "function", "functions", "func")
_OTHER_RECIPIENT_MARK = re.compile(r"(?:func|function|tool|name|recipient)[=:](?=\W?\w)")
_LOOSE_RECIPIENT_MARK = re.compile(
    r"(?:(?<![\w.])|(?<=assistant)|(?<=analysis)|(?<=commentary))to ?[=:]"
)


def _drop_stray_tokens(draft: Draft) -> None:
    """Only `<|channel|>` and `<|constrain|>` belong in a header."""
    marks = (CHANNEL_MARK, CONSTRAIN_MARK)
    if stray := [token for token in SPECIAL_SHAPE.findall(draft.text) if token not in marks]:
        draft.note(
            "stray-token", f"{stray[0]} does not belong in a header, and was dropped.", stray[0]
        )
        draft.text = SPECIAL_SHAPE.sub(
            lambda found: found[0] if found[0] in marks else "", draft.text
        )


def _split_into_fields(draft: Draft) -> None:
    """`commentaryto=f`, `to:f` and `to = f` all mean ` to=f`."""
    draft.fields = split_fields(_LOOSE_RECIPIENT_MARK.sub(" " + RECIPIENT_MARK, draft.text))
    if list(map(str, draft.fields)) != list(map(str, split_fields(draft.text))):
        draft.note("malformed-recipient", 'The recipient was not introduced by " to=".')


def _part_joined_channels(draft: Draft) -> None:
    """`commentary:analysis` names two channels."""
    fields = []
    for field in draft.fields:
        names = re.findall("|".join(CHANNELS), field.text) if field.marker == CHANNEL_MARK else []
        is_joined = len(names) > 1 and "".join(names) == bare(field.text)
        fields += [Field(CHANNEL_MARK, name) for name in names] if is_joined else [field]
    draft.fields = fields


def _mend_recipient_mark(draft: Draft) -> None:
    """`func=f` and `name=f` mean `to=f`, even after `<|constrain|>`."""
    for at, field in enumerate(draft.fields):
        is_author = at == 0 and draft.context.has_start and not field.marker
        mark = _OTHER_RECIPIENT_MARK.match(field.text)
        if mark and not is_author and field.marker != RECIPIENT_MARK:
            draft.fields[at] = Field(RECIPIENT_MARK, field.text[mark.end() :])
            draft.note("malformed-recipient", f'"{mark[0]}" was read as "to=".', mark[0])


def _skip_word_for_a_tool(draft: Draft) -> None:
    """In `to=tool count_jars`, the name is the second word."""
    for at, (field, after) in enumerate(zip(draft.fields, draft.fields[1:], strict=False)):
        is_word = field.marker == RECIPIENT_MARK and field.text in _WORDS_FOR_A_TOOL
        is_name = after.marker in ("", RECIPIENT_MARK) and after.text[:1].isalpha()
        is_header_word = after.text in (*CHANNELS, *_CONTENT_TYPES, *NOT_TOOLS)
        tools = draft.context.tools
        if is_word and is_name and not is_header_word and not tools.declared_as(field.text):
            name = after.text if tools.is_tool_name(after.text) else PREFIX + after.text
            draft.fields[at : at + 2] = [Field(RECIPIENT_MARK, name)]
            sentence = f"{quoted(field.text)} stood before the tool's name, and was dropped."
            draft.note("malformed-recipient", sentence, str(field))
            return


def _rejoin_split_name(draft: Draft) -> None:
    """In `to=functions.<|channel|>count_jars`, a token or a space cut the name in two."""
    tools = draft.context.tools
    for at, (field, after) in enumerate(zip(draft.fields, draft.fields[1:], strict=False)):
        if field.marker != RECIPIENT_MARK or after.marker == RECIPIENT_MARK:
            continue
        joined = field.text + after.text
        looks_split = not field.text or field.text[-1] in "._" or after.text[:1] in (".", "_")
        is_header_word = after.text in (*CHANNELS, *_CONTENT_TYPES)
        if not is_header_word and not tools.declared_as(field.text):
            if looks_split or tools.declared_as(joined):
                draft.fields[at : at + 2] = [Field(RECIPIENT_MARK, joined)]
                draft.note("malformed-recipient", f"The name {quoted(joined)} was split in two.")
            return


def _take_recipient(draft: Draft) -> None:
    written = [field.text for field in draft.take(lambda field: field.marker == RECIPIENT_MARK)]
    if written and written[-1] in CHANNELS and not draft.context.tools.declared_as(written[-1]):
        draft.fields.append(Field("", written.pop()))
    if not written:
        return
    tools = [name for name in written if name and name not in NOT_TOOLS]
    declared = [name for name in tools if draft.context.tools.declared_as(name)]
    draft.recipient = (declared or tools or written)[-1]
    if len(written) > 1:
        draft.note(
            "repeated-recipient",
            f"The header names a recipient {len(written)} times; {quoted(draft.recipient)} counts.",
            RECIPIENT_MARK + written[-1],
        )


def _take_author(draft: Draft) -> None:
    context = draft.context
    word = draft.fields[0].text if draft.fields and not draft.fields[0].marker else ""
    role, colon, name = word.partition(":")
    if word in ROLES:
        draft.role = ROLES[draft.fields.pop(0).text]
        draft.name = word if draft.role == Role.TOOL else None
    elif colon and name and (role in ROLES or (context.given_role and not role)):
        draft.role = ROLES.get(role, draft.role)
        draft.name = _take_name(draft, name)
    elif context.has_start or (word and "assistant" in (draft.recipient, role_meant(word))):
        _take_unclear_author(draft, word)
    if draft.role == Role.ASSISTANT and draft.take(lambda field: field == ("", "assistant", False)):
        draft.note("malformed-role", "The role was written twice.", "assistant")


def _take_name(draft: Draft, first_word: str) -> str:
    """A name may hold spaces: it runs up to the next marker."""
    count = next((at for at, field in enumerate(draft.fields) if field.marker), len(draft.fields))
    if draft.recipient is not None:
        count = len(draft.text.partition(" " + RECIPIENT_MARK)[0].partition("<|")[0].split())
    words = [field.text for field in draft.fields[1 : max(count, 1)]]
    del draft.fields[: len(words) + 1]
    return " ".join([first_word, *words])


def _take_unclear_author(draft: Draft, word: str) -> None:
    is_tool = draft.context.tools.is_tool_name(word)
    if not word:
        draft.note("missing-role", "The header has no role, so it was read as the assistant's.")
    elif not is_tool and bare(word) in CHANNELS:
        draft.note(
            "malformed-role", f"The channel {quoted(word)} stood in the place of the role.", word
        )
    elif not is_tool and (role := role_meant(word)):
        draft.role = ROLES[role]
        glued_on = word.removeprefix(role)
        draft.fields[:1] = [Field("", glued_on)] if glued_on in CHANNELS else []
        draft.note("malformed-role", f'The role {quoted(word)} was read as "{role}".', word)
    elif draft.recipient == "assistant" or is_tool or draft.context.in_transcript:
        draft.role = Role.TOOL
        draft.name = draft.fields.pop(0).text
        # A result's header is beyond doubt only where a result can be.
        is_in_place = draft.context.in_transcript or draft.context.after_call
        draft.unsettled = (
            None if draft.recipient == "assistant" and is_in_place else UnsettledField.AUTHOR
        )
    else:
        draft.fields.pop(0)
        draft.note(
            "malformed-role", f'{quoted(word)} is no role, and was read as "assistant".', word
        )


def _take_channel(draft: Draft) -> None:
    is_prose = sum(not field.marker for field in draft.fields) > 2
    meanings = {field: _channel_in(field, draft, is_prose) for field in set(draft.fields)}
    named = draft.take(meanings.get)
    if not named:
        return
    draft.channel = meanings[named[-1]]
    last = named[-1]
    if len(named) > 1:
        draft.note(
            "repeated-channel",
            f'The header has several channels; "{draft.channel}" counts.',
            str(last),
        )
        if draft.channel != "analysis" and "analysis" in map(meanings.get, named):
            draft.unsettled = draft.unsettled or UnsettledField.CHANNEL
    elif last.text != draft.channel:
        draft.note(
            "misspelt-channel",
            f'The channel {quoted(last.text)} was read as "{draft.channel}".',
            last.text,
        )
    elif last.marker != CHANNEL_MARK:
        draft.note(
            "unmarked-channel",
            f'The channel "{draft.channel}" did not follow {CHANNEL_MARK}.',
            str(last),
        )
    if draft.take(lambda field: field.marker == CHANNEL_MARK and not field.text):
        draft.note("empty-channel", f"A {CHANNEL_MARK} with no name after it was dropped.")


def _channel_in(field: Field, draft: Draft, is_prose: bool) -> str | None:
    is_marked = field.marker == CHANNEL_MARK
    if is_marked and field.text in CHANNELS:
        return field.text
    if draft.context.tools.is_tool_name(field.text):
        return None
    if is_marked:
        is_custom = draft.is_literal and field.text.isidentifier()
        if is_custom and (draft.role != Role.ASSISTANT or not channel_meant(field.text)):
            return field.text
        return channel_meant(field.text)
    # Among other words, "final" is more likely an adjective than a channel.
    if is_prose or draft.role != Role.ASSISTANT:
        return None
    return bare(field.text) if bare(field.text) in CHANNELS else None


def _take_unmarked_recipient(draft: Draft) -> None:
    """A tool's name as the channel, as the content type or on its own is the recipient."""
    has_recipient = draft.recipient not in (None, "", *NOT_TOOLS)
    if draft.role != Role.ASSISTANT or has_recipient:
        return
    if draft.channel == "final":  # There it is a call only if `<|call|>` closes it.
        names = [f.text for f in draft.fields if draft.context.tools.is_tool_name(f.text)]
        if names and names != ["python"] and not draft.is_literal:  # That one is a language too.
            draft.possible_tool = names[-1]
            draft.unsettled = draft.unsettled or UnsettledField.RECIPIENT
            draft.take(lambda field: field.text in names)
            sentence = f"The tool {quoted(names[-1])} stood in the header of an answer."
            draft.note("unmarked-recipient", sentence, names[-1])
    elif named := draft.take(lambda field: draft.context.tools.is_tool_name(field.text)):
        draft.recipient = named[-1].text
        draft.channel = draft.channel or "commentary"
        draft.note(
            "unmarked-recipient",
            f'The tool {quoted(draft.recipient)} lacked its "to=".',
            draft.recipient,
        )


def _resolve_recipient(draft: Draft) -> None:
    written = draft.recipient
    if written is None or draft.role != Role.ASSISTANT:
        return
    if written in NOT_TOOLS:
        if not draft.is_literal and (written != "assistant" or draft.repairs):
            draft.recipient = None
            draft.note(
                "malformed-recipient",
                f'"to={written}" names no tool, and was dropped.',
                RECIPIENT_MARK + written,
            )
        return
    draft.recipient = draft.context.tools.resolve(written, draft.channel) or None
    if draft.recipient is None:
        draft.note(
            "malformed-recipient", f"The recipient {quoted(written)} names no tool.", written
        )
    elif draft.recipient != written:
        code = (
            "bare-tool-name" if draft.recipient.endswith("." + written) else "malformed-recipient"
        )
        draft.note(
            code, f"The recipient {quoted(written)} was read as {quoted(draft.recipient)}.", written
        )


def _take_unknown_channel(draft: Draft) -> None:
    unknown = draft.take(lambda field: field.marker == CHANNEL_MARK)
    draft.fields += [Field("", field.text) for field in unknown if field.text in _CONTENT_TYPES]
    if unknown and not unknown[0].text:
        draft.note("empty-channel", f"{CHANNEL_MARK} has no name after it.", CHANNEL_MARK)
    elif unknown:
        draft.note(
            "unknown-channel", f"{quoted(unknown[0].text)} is not a channel.", unknown[0].text
        )
        draft.possible_tool = unknown[0].text if not draft.fields else None
    if draft.role != Role.ASSISTANT:
        return
    if is_call(draft.role, draft.recipient):
        draft.unsettled = None
        draft.channel = draft.channel or ("commentary" if unknown else None)
    elif draft.channel is None:
        goes_on = draft.context.after_reasoning and not draft.context.has_start
        has_junk = any(not field.marker for field in draft.fields) and not draft.is_literal
        if unknown or goes_on or has_junk:
            draft.unsettled = UnsettledField.CHANNEL


def _take_content_type(draft: Draft) -> None:
    if not draft.fields:
        return
    constrained = [field for field in draft.fields if field.marker == CONSTRAIN_MARK]
    known = [field for field in draft.fields if bare(field.text) in _CONTENT_TYPES]
    if len(draft.fields) == 1 and (constrained or known or draft.recipient or draft.is_literal):
        chosen = draft.fields[0]
    elif known or constrained:
        chosen = (known or constrained)[-1]
    else:
        return
    draft.fields.remove(chosen)
    name = bare(chosen.text) if chosen in known and not draft.is_literal else chosen.text
    draft.content_type = (CONSTRAIN_MARK if constrained else "") + name
    if draft.content_type != str(chosen):
        draft.note(
            "malformed-content-type", f"The content type was read as {quoted(name)}.", str(chosen)
        )
        draft.take(lambda field: not field.text)


def _drop_junk(draft: Draft) -> None:
    if draft.fields:
        junk = " ".join(map(str, draft.fields))
        draft.note(JUNK, f"{quoted(junk)} means nothing in a header, and was dropped.", junk)
        if len(draft.fields) == 1 and re.fullmatch(r"[\w.-]+", junk):
            draft.possible_tool = junk


def _unsettle_missing_recipient(draft: Draft) -> None:
    """Commentary may be a call that lost its recipient, if we can tell which tool it meant."""
    could_call = draft.role == Role.ASSISTANT and draft.channel in (None, "commentary")
    has_tool = draft.possible_tool or draft.context.tools.only
    if could_call and has_tool and draft.recipient is None:
        draft.unsettled = draft.unsettled or UnsettledField.RECIPIENT


def _unsettle_final_call(draft: Draft) -> None:
    """The final channel says that this is the answer; the recipient, that it is a call."""
    if draft.channel == "final" and is_call(draft.role, draft.recipient):
        draft.unsettled = UnsettledField.ANSWER_OR_CALL


REPAIR_RULES = (
    _drop_stray_tokens,
    _split_into_fields,
    _part_joined_channels,
    _mend_recipient_mark,
    _skip_word_for_a_tool,
    _rejoin_split_name,
    _take_recipient,
    _take_author,
    _take_channel,
    _take_unmarked_recipient,
    _resolve_recipient,
    _take_unknown_channel,
    _take_content_type,
    _drop_junk,
    _unsettle_missing_recipient,
    _unsettle_final_call,
)
