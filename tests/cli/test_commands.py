import json
import os
import subprocess
import sys

import pytest

from harmony import from_openai
from harmony.cli import main
from harmony.openai import to_chat_request
from tests.files.samples import CODEX, lines
from tests.marks import posix_only
from tests.support import (
    ROOT,
    call,
    cases,
    chat,
    developer,
    run_harmony,
    tool_chat,
    user,
)

REQUEST = json.dumps(to_chat_request(tool_chat())).encode()
DAMAGED = b"<|channel|>commentary to=count_jars<|message|>{}<|call|>"


def on_a_terminal(*arguments):
    ours, theirs = os.openpty()
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "TERM": "xterm", "NO_COLOR": ""}
    subprocess.run(
        [sys.executable, "-m", "harmony", *arguments], stdout=theirs, env=environment, check=True
    )
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:
        return screen.read(65536).decode()


def test_render_prints_exactly_the_prompt_or_its_ids(encoding, tmp_path):
    prompt = encoding.render_prompt(tool_chat())
    (tmp_path / "chat.json").write_bytes(REQUEST.decode().encode("utf-16"))
    said = f"Read {tmp_path / 'chat.json'} as OpenAI messages (openai).\n"
    assert run_harmony("render", tmp_path / "chat.json", LC_ALL="C") == (0, prompt.text, said)
    assert json.loads(run_harmony("render", "--tokens", stdin=REQUEST)[1]) == prompt.tokens


def test_render_takes_options_and_many_rows(encoding):
    expected = encoding.with_options(dialect="oss").render_prompt(tool_chat(), "training")
    flags = ("--json", "--mode", "training", "--dialect", "oss")
    _, printed, _ = run_harmony("render", "-", *flags, stdin=REQUEST + b"\n" + REQUEST)
    rows = [json.loads(line) for line in printed.splitlines()]
    assert [(row["tokens"], row["mask"]) for row in rows] == [(expected.tokens, expected.mask)] * 2


def test_parse_reports_repairs_and_fails_on_them_only_when_strict():
    status, printed, _ = run_harmony(
        "parse", "--json", "--tools", "count_jars,other", stdin=DAMAGED
    )
    parsed = json.loads(printed)
    assert (status, list(parsed)) == (0, ["messages", "diagnostics"])
    assert parsed["messages"][0]["recipient"] == "functions.count_jars"
    status, printed, _ = run_harmony("parse", "--strict", "--tools", "count_jars", stdin=DAMAGED)
    assert status == 1
    assert "bare-tool-name (messages[0], character 25)" in printed
    reply = json.loads(run_harmony("parse", "--openai", "chat", stdin=DAMAGED)[1])
    assert reply["choices"][0]["finish_reason"] == "tool_calls"


def test_a_parsed_prompt_renders_to_itself_through_a_pipe():
    prompt = run_harmony("render", stdin=REQUEST)[1].replace("Knowledge cutoff: 2024-06\n", "")
    parsed = run_harmony("parse", "--json", stdin=prompt.encode())[1]
    assert run_harmony("render", stdin=parsed.encode())[1] == prompt


def test_lint_exits_with_1_on_findings_and_compares_prompts(encoding, tmp_path):
    assert run_harmony("lint", stdin=REQUEST)[0] == 0
    rows = b"\n".join(
        [REQUEST, chat(developer(), call(), user("Well?")).to_json().encode(), b"oops"]
    )
    status, printed, _ = run_harmony("lint", "--json", stdin=rows)
    findings = [(finding["line"], finding["code"]) for finding in json.loads(printed)["findings"]]
    assert (status, findings) == (1, [(2, "call-without-result"), (3, "cannot-read")])
    theirs = tmp_path / "theirs.txt"
    prompt = encoding.render_prompt(tool_chat()).text
    theirs.write_text(prompt.replace("<|call|>", "<|end|>"), newline="")
    status, printed, _ = run_harmony("lint", "--compare", theirs, stdin=REQUEST)
    assert status == 1
    assert "messages[4]: error differs-stop-token" in printed


@pytest.mark.parametrize(
    ("arguments", "stdin", "complaint"),
    [
        (["render", "missing.json"], b"", "missing.json: No such file"),
        (["render", ROOT / "docs"], b"", "the folder holds no file"),
        (["render"], b'{"messages": [}', "standard input, line 1, column 15"),
        (
            ["render"],
            b'[{"role": "tool", "channel": "a", "content": ""}]',
            "line 1: messages[0]: Tools should have a name",
        ),
        (["render"], b'[{"role": "\\u001b[2J", "content": ""}]', '"\\x1b[2J" is no role'),
        (["parse"], b"[1, 999999]", "999999, at position 1"),
        (["lint", "--context-length", "0"], REQUEST, "above zero"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_users_mistake_gets_a_message_and_status_2(arguments, stdin, complaint):
    status, printed, errors = run_harmony(*arguments, stdin=stdin)
    assert (status, printed) == (2, "")
    assert complaint in errors


@posix_only
def test_a_terminal_gets_colour_but_no_escape_from_the_text(tmp_path):
    file = tmp_path / "output.txt"
    file.write_text("<|channel|>final<|message|>\x1b[2JHi<|return|>")
    screen = on_a_terminal("parse", file)
    assert "\x1b[1m[assistant final]" in screen
    assert "\\x1b[2JHi" in screen
    assert run_harmony("parse", file)[1] == "[assistant final]\n\x1b[2JHi\n"


@pytest.mark.parametrize("case", cases("files"), ids=lambda case: case["id"])
def test_files_as_people_have_them_are_read(case, tmp_path, capfd):
    (tmp_path / case["name"]).write_text(case["text"])
    assert main([case["command"], str(tmp_path / case["name"])]) == 0
    printed, said = capfd.readouterr()
    assert said.splitlines()[-1].startswith("Read ")
    is_named = f".{case.get('or_names')}: " in said
    assert is_named or all(text in printed for text in case.get("contains", ()))
    assert not any(text in printed for text in case.get("lacks", ()))
    places = [printed.index(text) for text in case.get("in_order", ())]
    assert places == sorted(places)


def test_render_goes_on_after_a_bad_row_and_warns_of_what_it_leaves_out():
    tool = {"name": "f", "parameters": {"type": "object", "properties": {"a": {"const": 1}}}}
    odd = json.dumps({"messages": [], "tools": [tool], "hint": "x"}).encode()
    status, printed, said = run_harmony(
        "render", "--json", "--schemas", "reference", stdin=b"\n".join([b"{", REQUEST, odd])
    )
    assert (status, [json.loads(line)["line"] for line in printed.splitlines()]) == (1, [2, 3])
    for words in ("line 1, column 2", "line 3: hint: is not read", '"f" loses const', "2 times"):
        assert words in said


def test_format_overrides_the_shape():
    status, printed, said = run_harmony(
        "render", "--format", "harmony", stdin=b'[{"role": "user", "content": "Hi"}]'
    )
    assert (status, printed) == (0, "<|start|>user<|message|>Hi<|end|><|start|>assistant")
    assert "as Harmony JSON (harmony)" in said
    assert "messages" in run_harmony("parse", "--format", "text", stdin=REQUEST)[1]


def test_lint_reports_the_repairs_of_a_prompt_and_what_reading_left_out():
    prompt = (
        "<|start|>user<|message|>Hi<|end|><|start|>assistant<|channel|>final?<|message|>Yo<|end|>"
    )
    status, printed, _ = run_harmony(
        "lint", "--json", stdin=json.dumps({"text": prompt, "hint": "x"}).encode()
    )
    findings = [(f["code"], f["message_index"]) for f in json.loads(printed)["findings"]]
    assert (status, findings) == (1, [("left-out", None), ("misspelt-channel", 1)])


def test_lint_compares_with_every_prompt_that_is_named(encoding, tmp_path):
    prompt = encoding.render_prompt(tool_chat()).text
    (tmp_path / "same").write_text(prompt, newline="")
    (tmp_path / "differs").write_text(prompt.replace("medium", "high"), newline="")
    flags = ["--compare", "differs", "--compare", "same"]
    status, printed, _ = run_harmony("lint", *flags, stdin=REQUEST, cwd=tmp_path)
    assert (status, printed.count("differs at"), "differs differs at" in printed) == (1, 1, True)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [([], "pass --force"), (["--force", "--prompt-audio", "me.wav"], "is also the input")],
)
def test_speak_replaces_no_recording(tmp_path, flags, complaint):
    (tmp_path / "me.wav").write_text("mine")
    status, _, errors = run_harmony("speak", "Hi", "-o", "me.wav", *flags, cwd=tmp_path)
    assert (status, complaint in errors, (tmp_path / "me.wav").read_text()) == (2, True, "mine")


@pytest.mark.parametrize(
    ("made", "code"),
    [
        (call(), None),
        (call("{shelf: 2}"), "arguments-not-json"),
        (call('{"shelf": "top"}'), "arguments-break-schema"),
        (call(tool="functions.weigh"), "undeclared-tool"),
    ],
)
def test_parse_and_lint_judge_a_call_alike(encoding, tmp_path, capfd, made, code):
    prompt = encoding.render_prompt(chat(developer(), user("Hi"), made), "conversation")
    (tmp_path / "prompt.txt").write_text(prompt.text)
    for command, key in ((["lint"], "findings"), (["parse", "--strict"], "diagnostics")):
        assert main([*command, "--json", str(tmp_path / "prompt.txt")]) == (1 if code else 0)
        found = json.loads(capfd.readouterr().out)[key]
        assert [(f["code"], f["message_index"]) for f in found] == ([(code, 2)] if code else [])


def test_the_calls_of_a_log_without_its_tools_are_not_undeclared():
    assert run_harmony("lint", stdin=lines(*CODEX).encode())[:2] == (0, "Nothing to report.\n")


@pytest.mark.parametrize(
    ("output", "code"),
    [
        ('commentary to=functions.f<|message|>{"n":"2"}<|call|>', "arguments-break-schema"),
        ("final<|message|>Two jars.<|return|>", "answer-breaks-format"),
    ],
)
def test_parse_judges_output_by_its_request_as_lint_judges_both(
    encoding, tmp_path, capfd, output, code
):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    request = {
        "input": "Hi",
        "tools": [{"type": "function", "name": "f", "parameters": schema}],
        "text": {"format": {"type": "json_schema", "name": "count", "schema": schema}},
    }
    output = f"<|channel|>{output}"
    (tmp_path / "request").write_text(json.dumps(request))
    (tmp_path / "output").write_text(output)
    (tmp_path / "both").write_text(encoding.render_prompt(from_openai(request)).text + output)
    for arguments in (
        ["parse", tmp_path / "output", "--strict", "--request", tmp_path / "request"],
        ["parse", tmp_path / "both", "--strict"],
        ["lint", tmp_path / "both"],
    ):
        assert main(list(map(str, arguments))) == 1
        assert code in capfd.readouterr().out


def test_the_commands_read_the_workers_log_as_it_is(tmp_path):
    lines = (ROOT / "tests/cases/request-log-1.jsonl").read_text().splitlines()[:7]
    log = tmp_path / "requests.log"
    log.write_text("\n".join([lines[0][:70], *lines]))
    served = [json.loads(line)["prompt_token_ids"] for line in lines]

    _, out, err = run_harmony("render", log, "--tokens")
    assert list(map(json.loads, out.splitlines())) == served
    assert "line 1, column" in err
    assert "line 8: warning bad-arguments" in run_harmony("lint", log)[1]
    assert "try 2" in run_harmony("parse", log)[1]

    status, out, err = run_harmony("dataset", log, "-", "--where", "step > 1", cwd=tmp_path)
    examples = list(map(json.loads, out.splitlines()))
    assert [example["labels"].count(-100) for example in examples] == list(map(len, served[2:5]))
    assert (status, "kept 3 of 8 rows" in err) == (0, True)
