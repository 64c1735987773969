"""Time and memory at a size and at ten times it, as a Markdown table: python -m benchmarks.scaling

Growth near 10 is linear; near 100 would be quadratic. Each size runs in a fresh process with the
pure tokenizer, once for its time and once, under tracemalloc, for its peak of memory.
"""

import json
import random
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable

import harmony
from harmony import Conversation, DeveloperContent, Message, Role, StreamableParser, ToolDescription
from harmony.lint import lint
from harmony.tokens import CHANNEL, MESSAGE, VOCABULARY_SIZE

Job = Callable[[], object]

encoding = harmony.load_harmony_encoding_sync(tokenizer="pure")


def encode(text: str) -> Job:
    return lambda: encoding.encode(text)


def drawn(first: str, last: str, count: int, spaces: int = 0) -> str:
    alphabet = [*map(chr, range(ord(first), ord(last) + 1)), *" " * spaces]
    return "".join(random.Random(0).choices(alphabet, k=count))


def parse(output: str | list[int]) -> Job:
    return lambda: encoding.parse(output)


def round_trip(messages: list[Message]) -> Job:
    conversation = Conversation(messages=messages)
    return lambda: (
        encoding.parse(encoding.render_prompt(conversation).tokens),
        lint(encoding, conversation),
    )


def many_messages(count: int) -> Job:
    return round_trip(
        [Message.from_role_and_content(Role.USER, f"Message number {n}.") for n in range(count)]
    )


def many_tools(count: int) -> Job:
    tools = [
        ToolDescription.new(f"tool_{n}", "Does.", {"type": "object", "properties": {f"a{n}": {}}})
        for n in range(count)
    ]
    content = DeveloperContent().with_function_tools(tools)
    return round_trip([Message.from_role_and_content(Role.DEVELOPER, content)])


def stream(opening: list[int], count: int) -> Job:
    tokens = opening + random.Random(0).choices(range(1000, 20_000), k=count)

    def job() -> None:
        parser = StreamableParser(encoding, Role.ASSISTANT, strict=False)
        for token in tokens:
            parser.process(token)
        parser.process_eos()

    return job


def noise(count: int) -> list[int]:
    chance = random.Random(0)
    ranges = [(0, 256), (256, 5000), (200_002, 200_013), (0, VOCABULARY_SIZE)]
    return [chance.randrange(*chance.choice(ranges)) for _ in range(count)]


CASES: dict[str, tuple[int, Callable[[int], Job]]] = {
    "encode one letter": (1_000_000, lambda n: encode("a" * n)),
    "encode spaces": (1_000_000, lambda n: encode(" " * n)),
    "encode one digit": (1_000_000, lambda n: encode("7" * n)),
    "encode one emoji": (1_000_000, lambda n: encode("🦀" * n)),
    "encode random emoji, unspaced": (1_000_000, lambda n: encode(drawn("🌀", "🙏", n))),
    "encode random Chinese, unspaced": (1_000_000, lambda n: encode(drawn("一", "龥", n))),
    "encode random Russian words": (1_000_000, lambda n: encode(drawn("а", "я", n, spaces=3))),
    "render, parse back and lint messages": (10_000, many_messages),
    "render, parse back and lint tools": (1000, many_tools),
    "stream a header that never ends (tokens)": (1_000_000, lambda n: stream([CHANNEL], n)),
    "stream a body (tokens)": (1_000_000, lambda n: stream([CHANNEL, 17196, MESSAGE], n)),
    "parse stripped output (messages)": (10_000, lambda n: parse("assistantfinalThree jars." * n)),
    "parse random tokens": (100_000, lambda n: parse(noise(n))),
}


def measure(name: str, size: int, quantity: str) -> float:
    job = CASES[name][1](size)
    encoding.encode("Warm up, s'il vous plaît.")
    if quantity == "memory":
        tracemalloc.start()
    started = time.perf_counter()
    job()
    seconds = time.perf_counter() - started
    return tracemalloc.get_traced_memory()[1] / 1e6 if quantity == "memory" else seconds


def in_a_fresh_process(name: str, size: int, quantity: str) -> float:
    command = [sys.executable, "-m", "benchmarks.scaling", name, str(size), quantity]
    return float(json.loads(subprocess.check_output(command)))


def main() -> None:
    if len(sys.argv) == 4:
        print(measure(sys.argv[1], int(sys.argv[2]), sys.argv[3]))
        return
    print(
        "| work | size | time | growth from a tenth | memory | growth |\n|---|---|---|---|---|---|"
    )
    for name, (size, _) in CASES.items():
        cells = [name, f"{size:,}"]
        for quantity, unit in (("time", "s"), ("memory", "MB")):
            small, large = (in_a_fresh_process(name, n, quantity) for n in (size // 10, size))
            cells += [f"{large:.2f} {unit}", f"{large / small:.1f}x"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
