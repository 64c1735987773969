"""Builders and sample data that many tests share. Standard library only, so Pyodide can run it."""

import base64
import hashlib
import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from harmony import (
    Author,
    Conversation,
    DeveloperContent,
    Message,
    Role,
    SystemContent,
    ToolDescription,
)
from harmony.bpe.split import class_runs
from harmony.vocab import bundled_path
from harmony.vocab.formats import read_tokens

ROOT = Path(__file__).parent.parent

# `./build.sh fuzz` multiplies the rounds of every property test by this, with fresh seeds.
EFFORT = int(os.environ.get("HARMONY_FUZZ_EFFORT", "1"))
SEED = int(os.environ.get("HARMONY_FUZZ_SEED", "0"))

SHELF = {"type": "object", "properties": {"shelf": {"type": "integer"}}, "required": ["shelf"]}

# Of the reference's tokens for `unicode_sample()`; tests/reference checks that it is.
UNICODE_SAMPLE_DIGEST = "7476ac067dd69bdd"


def user(text):
    return Message.from_role_and_content(Role.USER, text)


def assistant(text, channel):
    return Message.from_role_and_content(Role.ASSISTANT, text).with_channel(channel)


def call(arguments='{"shelf":2}', tool="functions.count_jars"):
    message = assistant(arguments, "commentary").with_recipient(tool)
    return message.with_content_type("<|constrain|>json")


def result(text="3", tool="functions.count_jars"):
    message = Message.from_author_and_content(Author.new(Role.TOOL, tool), text)
    return message.with_channel("commentary").with_recipient("assistant")


def system(content=None):
    return Message.from_role_and_content(Role.SYSTEM, content or SystemContent.new())


def developer(parameters=SHELF, instructions="Be brief."):
    tool = ToolDescription.new("count_jars", "Counts jars.", parameters)
    content = DeveloperContent(instructions=instructions).with_function_tools([tool])
    return Message.from_role_and_content(Role.DEVELOPER, content)


def chat(*messages):
    return Conversation.from_messages(messages)


def tool_chat():
    return chat(
        system(),
        developer(),
        user("How many jars?"),
        assistant("Look on shelf two.", "analysis"),
        call(),
        result(),
        assistant("Three jars.", "final"),
    )


def cases(name):
    """The model-labelled cases in tests/cases/NAME.jsonl."""
    lines = (ROOT / "tests" / "cases" / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


@cache
def official_vocabulary():
    tokens = read_tokens(bundled_path().read_bytes())
    return b"".join(
        b"%s %d\n" % (base64.b64encode(token.encode("latin-1")), rank)
        for rank, token in enumerate(tokens)
    )


def probe(character):
    """Text that is cut differently for each class that `character` might have."""
    return f"a{character}a A{character}A 1{character}1 {character}'s  {character}\n"


def unicode_sample():
    """The first and last character of every run of one class: where Unicode versions differ."""
    codes, start = [], 0
    for _, length in class_runs():
        codes += [start, start + length - 1]
        start += length
    return "".join(probe(chr(code)) for code in codes if not 0xD800 <= code < 0xE000)


def digest(tokens):
    return hashlib.sha256(json.dumps(tokens).encode()).hexdigest()[:16]


def run_python(*arguments, stdin=b"", cwd=None, **variables):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **variables}
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        cwd=cwd,
        env=environment,
        timeout=300,
    )


def run_harmony(*arguments, **options):
    done = run_python("-m", "harmony", *arguments, **options)
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    return done.returncode, done.stdout.decode(), done.stderr.decode().replace(os.linesep, "\n")
