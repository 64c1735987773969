"""What an assistant's saved text holds beside its answer.

A server that fails to parse a reply passes it on whole, so the text may be Harmony, or have
reasoning or calls in tags. A user's or a tool's text is never read in this way.
"""

import re
from collections.abc import Sequence

from harmony.chat import Message, Role
from harmony.chat.message import is_call
from harmony.loading import restore_encoding
from harmony.nesting import load_json
from harmony.parse.recipients import PREFIX
from harmony.wire.reasoning_tags import split_reasoning
from harmony.wire.requests.history import History
from harmony.wire.requests.node import Node

# Whatever stands in Markdown's code is only quoted. A pattern that has this first passes over it.
CODE = r"```.*?```|`[^`\n]*`"

UNPARSED_HARMONY = "is Harmony that its server failed to parse, and is read as such."

# An answer may talk about Harmony, so only a header or a stop token in its own place is evidence.
_OPENING_HEADER = re.compile(
    r"\s*(?:<\|start\|>assistant|<\|channel\|>|(?:analysis|commentary|final)<\|message\|>"
    r"|to=[\w.-]+ ?<\|)"
)
# Where the prompt held the first header, the first control token is the one that ends its message.
_END_OF_FIRST_MESSAGE = re.compile(
    r"<\|end\|><\|start\|>assistant(?:<\|channel\|>| to=)|<\|(?:return|end)\|>\s*\Z"
)
# The same with its control tokens stripped. `analysisResult` and `finalScore` are ordinary code.
_STRIPPED_HARMONY = re.compile(
    r"\A\s*(?:assistant)?(?:analysis|commentary) to=[\w.-]+"
    r"|\A\s*analysis(?:We|The|I|User|Need|Let|Okay)\b"
    r"|\A\s*analysis(?! ).*assistant(?:final|commentary|analysis| to=)"
    r"|(?:\A|[\w.!?)\n])assistant(?:final[^\s`'\".,]|commentary to=)",
    re.DOTALL,
)
_STRIPPED_STARTS = ("analysis", "commentary")
# What the parser says of a reply that ends inside a header or a token.
_UNFINISHED_CODES = ("cut-in-header", "cut-in-token")

# Some templates write the opening tag into the prompt, which leaves only the closing one here.
_THINK_TAG = re.compile(rf"{CODE}|<(?P<slash>/?)think(?:ing)?>", re.DOTALL)
_THINK_END = re.compile(r"</think(?:ing)?>|\Z")
_CALL_TAG = re.compile(rf"{CODE}|<tool_call>(?P<call>.*?)(?:</tool_call>|\Z)", re.DOTALL)


def is_plain_answer(text: str) -> bool:
    """A quick test that a text holds nothing but an answer. It may say no of one that does."""
    # One character is found many times faster than several, and most answers have no tag at all.
    if "<" in text and ("<|" in text or "<tool_call>" in text or _may_hold_reasoning_tag(text)):
        return False
    return not _may_be_stripped(text)


def is_unparsed_harmony(text: str) -> bool:
    """Whether a text is a model's reply in Harmony, with its control tokens or without."""
    first_token = text.find("<|")
    if first_token < 0:
        return _may_be_stripped(text) and bool(_STRIPPED_HARMONY.search(text))
    if _OPENING_HEADER.match(text):
        return True
    # Prose sets a token off with a space or a backtick, as in "it ends with <|end|>".
    is_set_off = text[:first_token].endswith((" ", "`")) or text.count("```", 0, first_token) % 2
    return not is_set_off and bool(_END_OF_FIRST_MESSAGE.match(text, first_token))


def add_reply_text(
    text: str, place: Node, history: History, name: str | None = None, channel: str = "final"
) -> None:
    """Add the reasoning, answer and calls that a text holds. `place` is where the text stands."""
    if is_plain_answer(text):
        history.add_answer(text, name, channel)
        return
    if is_unparsed_harmony(text) and _add_harmony(text, place, history, name):
        return
    reasoning, answer = split_reasoning_tags(text)
    if not history.ends_with_reasoning(reasoning):  # Some servers send it in a field as well.
        history.add_reasoning(reasoning, name)
    answer, calls = _split_call_tags(answer, place, history)
    if answer:
        history.add_answer(answer, name, channel)
    for call in calls:
        history.add_call(call, None, name)


def split_reasoning_tags(text: str) -> tuple[str, str]:
    """The reasoning in a text's tags, and the rest. A tag that never closes holds all after it.

    A stream can tell only the tags that open it. In a whole text, `<think>` counts anywhere.
    """
    if not _may_hold_reasoning_tag(text):
        return "", text
    opening, rest = split_reasoning(text)
    thoughts = [opening] if rest != text else []
    said = []
    said_from = 0
    position = 0
    while tag := _THINK_TAG.search(rest, position):
        position = tag.end()
        if tag["slash"] == "" and (end := _THINK_END.search(rest, position)):
            said.append(rest[said_from : tag.start()])
            thoughts.append(rest[position : end.start()])
            said_from = position = end.end()
        elif tag["slash"] and not thoughts:
            thoughts.append(rest[: tag.start()])
            said_from = position
    if not thoughts:
        return "", text
    said.append(rest[said_from:])
    paragraphs = [thought.strip() for thought in thoughts if thought.strip()]
    return "\n\n".join(paragraphs), "".join(said).strip()


def _may_hold_reasoning_tag(text: str) -> bool:
    return ">" in text and ("think>" in text or "thinking>" in text or "<reasoning>" in text)


def _may_be_stripped(text: str) -> bool:
    return "assistant" in text or text.lstrip().startswith(_STRIPPED_STARTS)


def _add_harmony(text: str, place: Node, history: History, name: str | None) -> bool:
    """Add the messages of a reply. One that speaks for anyone else is not added, and stays text."""
    encoding = restore_encoding("pure", "reference", "reference")
    parsed = encoding.parse(text.strip(), tools=history.declared.tools)
    messages = parsed.messages
    if not messages or any(message.author.role != Role.ASSISTANT for message in messages):
        return False
    history.declared.warn(place, UNPARSED_HARMONY)
    # Servers withhold the stop token, so only a broken header or token shows that it was cut.
    was_cut = any(diagnostic.code in _UNFINISHED_CODES for diagnostic in parsed.diagnostics)
    with history.marked(was_cut=was_cut):
        for message in messages:
            _add_parsed_message(message, message is messages[-1], place, history, name)
    return True


def _add_parsed_message(
    message: Message, is_last: bool, place: Node, history: History, name: str | None
) -> None:
    if is_call(Role.ASSISTANT, message.recipient):
        add_call_to(message.recipient or "", message.text, place, history, name)
    elif message.channel in ("final", "commentary"):
        history.add_answer(message.text, name, message.channel)
    elif message.channel is None and is_last:
        history.add_answer(message.text, name)
    else:
        history.add_reasoning(message.text, name)


def add_call_to(recipient: str, body: str, place: Node, history: History, name: str | None) -> None:
    """Add a call that is given as in Harmony, by its recipient and its body."""
    function = Node({"name": recipient, "arguments": body}, place.path)
    history.add_call(function, None, name, is_free_text=not body.lstrip().startswith("{"))


def _split_call_tags(text: str, place: Node, history: History) -> tuple[str, Sequence[Node]]:
    """The text without its `<tool_call>` tags, as Hermes and Qwen write them, and their calls.

    Unless each is a whole call to a declared tool, all stay text. So do those of a live client,
    which then runs a protocol of its own, and sends the results back as text too.
    """
    if "<tool_call>" not in text or history.declared.serving:
        return text, []
    calls = []
    for tag in _CALL_TAG.finditer(text):
        if tag["call"] is None:
            continue
        try:
            call = load_json(tag["call"], strict=False)
        except ValueError:
            return text, []
        if not _is_declared_call(call, history):
            return text, []
        calls.append(Node(call, place.path))
    if not calls:
        return text, []
    rest = _CALL_TAG.sub(lambda tag: tag[0] if tag["call"] is None else "", text)
    return rest.strip(), calls


def _is_declared_call(call: object, history: History) -> bool:
    if not isinstance(call, dict) or not call.keys() <= {"name", "arguments", "parameters", "id"}:
        return False
    return f"{PREFIX}{call.get('name')}" in history.declared.tools
