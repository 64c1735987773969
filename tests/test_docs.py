"""Runs the examples of the library's pages. A `text` block is what the block before it prints.

The pages about the site and the worker are run by tests/web, tests/worker and tests/speech.
"""

import argparse
import importlib
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from subprocess import PIPE

import pytest

from harmony.cli import COMMANDS, main
from harmony.files import Log
from harmony.files.shapes.table import FORMATS
from tests.support import ROOT

PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("debugging", "library", "parsing", "openai", "cli", "files")),
]


@pytest.mark.parametrize("page", PAGES)
def test_examples_print_what_the_page_says(page, tmp_path, capsys):
    blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", (ROOT / page).read_text(encoding="utf-8"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    namespace, checked = {}, 0
    for (language, code), (next_language, expected) in zip(
        blocks, [*blocks[1:], ("", "")], strict=True
    ):
        if language == "json":
            (tmp_path / "chat.json").write_text(code)
        elif language == "python":
            exec(code, namespace)
            printed = capsys.readouterr().out
        elif language == "sh" and next_language == "text":  # The others install or serve.
            environment = {**os.environ, "PATH": path}
            done = subprocess.run(
                ["bash", "-ec", code], cwd=tmp_path, env=environment, text=True, stdout=PIPE
            )
            assert done.returncode in (0, 1)  # 1 is "done, with findings".
            printed = done.stdout
        if next_language == "text":
            assert printed.rstrip("\n") == expected.rstrip("\n")
            checked += 1
    assert checked


def test_the_page_on_logs_prints_what_it_says_and_its_filters_work(
    encoding, tmp_path, capsys, monkeypatch
):
    page = "docs/logs.md"
    monkeypatch.chdir(tmp_path)
    test_examples_print_what_the_page_says(page, tmp_path, capsys)
    filters = re.findall(r"(?m)^\| (?:long )?rows.*\| `(.*)` \|$", (ROOT / page).read_text("utf-8"))
    with Log(encoding, "chats.jsonl") as log:
        assert [log.select(where=where) for where in filters] == [[], [1], [1], [1], [1], [0]]


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        prose = re.sub(r"(?ms)^```.*?^```$|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", linked.read_text(encoding="utf-8").lower())
                slugs = [re.sub(r"[^\w-]", "", heading.replace(" ", "-")) for heading in headings]
                assert anchor in slugs, f"{page.name}: {target}#{anchor}"


def test_every_diagnostic_code_is_documented():
    source = "".join(
        (ROOT / "harmony" / "parse" / f"{name}.py").read_text()
        for name in ("repairs", "recovery", "body")
    )
    table = (ROOT / "docs" / "parsing.md").read_text(encoding="utf-8")
    codes = r"([a-z]+(?:-[a-z0-9]+)+)"
    assert set(re.findall(f'"{codes}"', source)) == set(re.findall(f"`{codes}`", table))


def test_the_reference_lists_every_public_name_and_flag(capsys):
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    rows = [re.findall("`([^`]+)`", line) for line in page.splitlines() if line.startswith("| ")]

    def listed(owner):
        return {name for row in rows if row[:1] == [owner] for name in row[1:]}

    modules = {row[0] for row in rows if row and re.fullmatch(r"harmony(\.\w+)?", row[0])}
    assert len(modules) == 9
    for module in modules:
        assert listed(module) - {"openai-harmony"} == set(import_module(module).__all__), module
    for command in COMMANDS:
        with pytest.raises(SystemExit):
            main([command, "--help"])
        usage = capsys.readouterr().out.partition("\n\n")[0]
        assert listed(command) == set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", usage)) - {"-h"}, (
            command
        )


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_in_the_reference(command):
    page = (ROOT / "docs" / "cli.md").read_text(encoding="utf-8")
    sections = dict(re.findall(r"(?ms)^## ([^\n]*)\n(.*?)(?=^## |\Z)", page))
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"harmony.cli.{command}").add_arguments(parser)
    flags = {flag for action in parser._actions for flag in action.option_strings}
    own, shared = (
        set(re.findall(r"`(--?[a-z][a-z-]*)", sections[name])) for name in (command, "Shared flags")
    )
    assert flags <= own | shared
    assert own <= flags


def test_every_shape_is_documented():
    page = (ROOT / "docs" / "files.md").read_text(encoding="utf-8")
    assert [shape for shape in FORMATS if f"`{shape}`" not in page] == ["auto", "csv"]
