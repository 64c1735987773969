"""Runs the probes on a server, tells an outage from a fault, and gives each fault its fix."""

from __future__ import annotations

import shlex
from collections.abc import AsyncGenerator
from typing import NamedTuple

from harmony.doctor.probes import PROBES, Probe, Verdict
from harmony.doctor.server import GREETING, ServerUnderTest, is_busy
from harmony.encoding import HarmonyEncoding
from harmony.inference.errors import EngineError
from harmony.inference.retries import with_retries
from harmony.inference.servers.completions import WORKER_NAME
from harmony.inference.servers.discovery import find_backend
from harmony.inference.servers.remote import RemoteBackend
from harmony.inference.servers.server import ModelServer
from harmony.loading import load_harmony_encoding_async
from harmony.nesting import Json

# By server and probe: the server's own setting that mends a fault.
_SETTINGS = {
    "Ollama": {
        "long-prompt": "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more.",
        "template": "Use the template of Ollama's own gpt-oss model.",
    },
    "llama-server": {
        "template": "Start it with --jinja, on a GGUF file that has gpt-oss's template.",
        "effort": 'Send "chat_template_kwargs": {"reasoning_effort": "high"}.',
        "reasoning": "Start it with --jinja, and without --reasoning-format none.",
    },
    "vLLM": {"tool-call": "Start it with --enable-auto-tool-choice --tool-call-parser openai."},
    "SGLang": {
        "tool-call": "Start it with --tool-call-parser gpt-oss.",
        "reasoning": "Start it with --reasoning-parser gpt-oss.",
    },
}


class ProbeResult(NamedTuple):
    """`ok` is None where the probe could not tell. `fix` is empty unless there is a fault."""

    name: str
    ok: bool | None
    did: str
    right: str
    fix: str

    def to_dict(self) -> Json:
        return self._asdict()


async def examine(
    url: str,
    model: str | None = None,
    api_key: str | None = None,
    encoding: HarmonyEncoding | None = None,
) -> AsyncGenerator[ProbeResult, None]:
    """Send the probes, one after another.

    A server that cannot answer a greeting, at the start or later, raises one `EngineError`.
    """
    encoding = encoding or await load_harmony_encoding_async()
    address = ModelServer(url, api_key, "Give its API key.")
    backend = await with_retries(lambda: find_backend(address, model, encoding), is_busy)
    if not backend.capabilities.speaks_harmony:
        raise EngineError(
            f"{backend.model_name} does not speak Harmony. These probes are for gpt-oss."
        )
    server = ServerUnderTest(backend, encoding)
    try:
        await server.start()
    except EngineError as error:
        raise _outage(error, "answers no chat, so nothing can be probed") from error

    for probe in PROBES:
        verdict = await _verdict(probe, server)
        fix = _fix(probe, backend) if verdict.ok is False else ""
        yield ProbeResult(probe.name, verdict.ok, verdict.did, probe.right, fix)


async def _verdict(probe: Probe, server: ServerUnderTest) -> Verdict:
    """An error is the probe's own only if the server still answers a greeting after it."""
    try:
        return await probe.run(server)
    except EngineError as error:
        failure = error
    try:
        await server.ask(GREETING)
    except EngineError as error:
        raise _outage(error, f"stopped answering at the probe {probe.name}") from error
    # A limit on the rate, or a dropped connection, says nothing of how it handles Harmony.
    is_unrelated = is_busy(failure) or failure.code == "unreachable"
    return Verdict(None if is_unrelated else False, f"{failure!s:.400}")


def _outage(error: EngineError, what: str) -> EngineError:
    return EngineError(f"The server {what}. {error}", error.code, error.status, error.retry_after)


def _fix(probe: Probe, backend: RemoteBackend) -> str:
    if backend.server_name == WORKER_NAME:
        return "This is a worker already. See its log, and examine the server behind it, if any."
    if probe.is_about_prompt and backend.capabilities.takes == "messages":
        remedy = "Tell the provider: it offers no way round its own template."
    else:
        flags = ["--model", backend.server.url, "--remote-model", backend.remote_name]
        remedy = f"Put the worker in front of it: harmony serve {shlex.join(flags)}"
    setting = _SETTINGS.get(backend.server_name or "", {}).get(probe.name)
    return f"{setting} Or: {remedy}" if setting else remedy
