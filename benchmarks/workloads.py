"""The native workloads, written once for both libraries. Each run is a process of its own:

    python benchmarks/workloads.py WORKLOAD[:SCRIPT] CONTENDER TEXTS.json

It prints the seconds that the timed part took, and a digest of its result.
"""

# ruff: noqa: E402
import time

# The first render is timed from here: each library would have had to import these modules too.
_PROCESS_STARTED = time.perf_counter()

import importlib
import json
import os
import sys
import zlib
from collections.abc import Callable
from itertools import cycle
from typing import Any

Texts = dict[str, list[str]]
Timed = Callable[[], object]

_THINK = "<|channel|>analysis<|message|>"
_ANSWER = "<|end|><|start|>assistant<|channel|>final<|message|>"
_TOOLS = 8


def load(contender: str) -> tuple[Any, Any]:
    if contender == "reference":
        library = importlib.import_module("openai_harmony")
        return library, library.load_harmony_encoding("HarmonyGptOss")
    del os.environ["TIKTOKEN_ENCODINGS_BASE"]  # It is for the reference; we use our wheel's.
    library = importlib.import_module("harmony")
    return library, library.load_harmony_encoding("HarmonyGptOss", tokenizer=contender)


def first_render(contender: str, texts: Texts) -> Timed:
    loaded = []  # Kept alive for the measure of memory.

    def timed() -> object:
        library, encoding = load(contender)
        loaded.append(encoding)
        messages = [*_opening(library), _say(library, "user", "What is the weather in Zürich?")]
        return encoding.render_conversation(library.Conversation.from_messages(messages))

    return timed


def render_new_text(contender: str, texts: Texts) -> Timed:
    return _render(contender, texts["earlier"], texts["new"])


def render_script(contender: str, texts: Texts, script: str) -> Timed:
    return _render(contender, texts["earlier"] + texts[f"earlier {script}"], texts[script])


def render_script_first(contender: str, texts: Texts, script: str) -> Timed:
    text = "".join(texts[script])[:15_000]
    passages = [text[start : start + 2000] for start in range(0, len(text), 2000)]
    return _render(contender, ["Warm up, s'il vous plaît."], passages)


def agent_loop(contender: str, texts: Texts) -> Timed:
    library, encoding = load(contender)
    encoding.render(_say(library, "user", "Warm up, s'il vous plaît."))
    messages = _opening(library)
    for number, passage in enumerate(texts["new"][:98]):
        text = passage[:400]
        if number % 4 == 0:
            messages.append(_say(library, "user", text))
        elif number % 4 == 3:
            author = library.Author.new(library.Role.TOOL, "functions.tool_0")
            result = library.Message.from_author_and_content(author, text)
            messages.append(result.with_channel("commentary").with_recipient("assistant"))
        elif number % 4 == 1:
            messages.append(_say(library, "assistant", text).with_channel("analysis"))
        else:
            call = _say(library, "assistant", json.dumps({"query": text})).with_channel(
                "commentary"
            )
            messages.append(call.with_recipient("functions.tool_0").with_content_type("json"))

    def timed() -> object:
        for count in range(3, len(messages) + 1):
            conversation = library.Conversation.from_messages(messages[:count])
            tokens = encoding.render_conversation_for_completion(
                conversation, library.Role.ASSISTANT
            )
        return tokens

    return timed


def parse(contender: str, texts: Texts) -> Timed:
    library, encoding = load(contender)
    tokens = _completion(encoding, texts, 100_000)

    def timed() -> object:
        messages = encoding.parse_messages_from_completion_tokens(tokens, library.Role.ASSISTANT)
        return [message.content[0].text for message in messages]

    return timed


def stream(contender: str, texts: Texts) -> Timed:
    library, encoding = load(contender)
    tokens = _completion(encoding, texts, 100_000)

    def timed() -> object:
        parser = library.StreamableParser(encoding, library.Role.ASSISTANT)
        deltas = []
        for token in tokens:
            parser.process(token)
            delta, channel = parser.last_content_delta, parser.current_channel
            if parser.current_recipient is None and channel == "final" and delta:
                deltas.append(delta)
        return deltas

    return timed


def stream_with_state(contender: str, texts: Texts) -> Timed:
    library, encoding = load(contender)
    tokens = _completion(encoding, texts, 3000)

    def timed() -> object:
        parser = library.StreamableParser(encoding, library.Role.ASSISTANT)
        for token in tokens:
            parser.process(token)
            seen = parser.last_content_delta, parser.current_channel, parser.current_recipient
            state, messages = parser.state, parser.messages
        return seen, state.value, [message.content[0].text for message in messages]

    return timed


def one_letter(contender: str, texts: Texts) -> Timed:
    _, encoding = load(contender)
    return lambda: encoding.encode("a" * 100_000)


def _render(contender: str, earlier: list[str], new: list[str]) -> Timed:
    if contender in ("tiktoken", "gigatoken"):
        encode = _bare_tokenizer(contender)
        for passage in earlier:
            encode(passage)
        return lambda: [encode(passage) for passage in new]
    library, encoding = load(contender)
    warm_up, conversation = (
        library.Conversation.from_messages([_say(library, "user", text) for text in passages])
        for passages in (earlier, new)
    )
    encoding.render_conversation(warm_up)
    return lambda: encoding.render_conversation(conversation)


def _bare_tokenizer(name: str) -> Callable[[str], object]:
    """These only tokenise: they write no headers, and gigatoken returns an array, not a list."""
    path = os.path.join(os.environ["TIKTOKEN_ENCODINGS_BASE"], "o200k_base.tiktoken")
    if name == "gigatoken":
        import gigatoken

        return gigatoken.Tokenizer.from_tiktoken(path).encode
    import tiktoken.load
    from tiktoken_ext import openai_public

    ranks = tiktoken.load.load_tiktoken_bpe(path)
    openai_public.load_tiktoken_bpe = lambda *_, **__: ranks  # It would download them.
    return tiktoken.Encoding(**openai_public.o200k_base()).encode_ordinary


def _say(library: Any, role: str, content: object) -> Any:
    return library.Message.from_role_and_content(library.Role(role), content)


def _opening(library: Any) -> list[Any]:
    properties = {
        "query": {"type": "string", "description": "What to look for."},
        "limit": {"type": "integer", "default": 10},
        "order": {"type": "string", "enum": ["newest", "oldest"]},
    }
    schema = {"type": "object", "properties": properties, "required": ["query"]}
    tools = [library.ToolDescription.new(f"tool_{n}", "Searches.", schema) for n in range(_TOOLS)]
    developer = library.DeveloperContent.new().with_instructions("Be brief.")
    return [
        _say(library, "system", library.SystemContent.new()),
        _say(library, "developer", developer.with_function_tools(tools)),
    ]


def _completion(encoding: Any, texts: Texts, length: int) -> list[int]:
    """Half reasoning, half answer: mostly English and code, with some Chinese and emoji."""
    mixed = zip(texts["new"], cycle(texts["Chinese"]), cycle(texts["emoji"]), strict=False)
    text = "".join(passage + chinese[:80] + emoji[:8] for passage, chinese, emoji in mixed)
    body = encoding.encode(text[: length * 6], disallowed_special=())[:length]
    think, answer, stop = (
        encoding.encode(part, allowed_special="all") for part in (_THINK, _ANSWER, "<|return|>")
    )
    return [*think, *body[: length // 2], *answer, *body[length // 2 :], *stop]


def _resident_megabytes() -> float:
    import subprocess

    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])) / 1024


def main() -> None:
    workload, contender, path = sys.argv[1:]
    texts: Texts = {}
    if workload != first_render.__name__:  # They would count towards its memory.
        with open(path, encoding="utf-8") as file:
            texts = json.load(file)
    name, *arguments = workload.split(":")
    timed = globals()[name](contender, texts, *arguments)
    started = time.perf_counter() if texts else _PROCESS_STARTED
    result = timed()
    seconds = time.perf_counter() - started
    digest = zlib.crc32(repr(result).encode())
    print(json.dumps({"seconds": seconds, "digest": digest, "megabytes": _resident_megabytes()}))


if __name__ == "__main__":
    main()
