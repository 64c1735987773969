"""Codex does a tool task through the worker, before real servers that run the tiny agent."""

import json
import os
import re
import shutil

from tests.clients.running import check_codex_does_the_tiny_task
from tests.worker.conftest import need
from tests.worker.examples import read_examples, serve_arguments
from tests.worker.serving import llama_server, ollama, worker
from tests.worker.tiny import AGENT


def test_before_llama_server(gguf, tmp_path):
    flags = ["--ctx-size", 32768, "--alias", "gpt-oss-20b"]
    with (
        llama_server(gguf.with_stem(AGENT), *flags) as server,
        worker("--model", server.url) as served,
    ):
        assert "Its context holds 32768 tokens." in served.announcement
        check_codex_does_the_tiny_task(tmp_path, served.url)


def test_before_ollama_as_the_guide_has_it(gguf, tmp_path, monkeypatch):
    need(shutil.which(os.environ.get("HARMONY_OLLAMA", "ollama")), "ollama")
    monkeypatch.chdir(tmp_path)
    (_, start), (_, greeting), *_ = read_examples("agents.md")
    with ollama(gguf.with_stem(AGENT)) as server:
        command = start.splitlines()[-1].replace("http://127.0.0.1:11434", server.url)
        with worker(*serve_arguments(command)) as served:
            printed = re.sub("traffic=.+", "traffic=TOKEN", served.announcement)
            assert printed == greeting.replace("http://127.0.0.1:8000", served.url)
            check_codex_does_the_tiny_task(tmp_path, served.url)

    lines = map(json.loads, (tmp_path / "requests.jsonl").read_text().splitlines())
    assert [(line["status"], line["turns"][0]["finish_reason"]) for line in lines] == [
        (200, "tool_calls"),
        (200, "stop"),
    ]
