"""Logprobs in the two shapes that APIs have: a list of entries, and columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from harmony.encoding import HarmonyEncoding
from harmony.events import Logprob
from harmony.nesting import Json

# JSON has no minus infinity. OpenAI writes this instead.
IMPOSSIBLE = -9999.0
ID_PREFIX = "token_id:"


def score(token: bytes, logprob: float | None, top: Iterable[Logprob] = ()) -> Logprob:
    """A logprob that JSON can hold, with the likeliest tokens in order."""
    likeliest = sorted(top, key=lambda other: -other.logprob)
    return Logprob(token, IMPOSSIBLE if logprob is None else max(logprob, IMPOSSIBLE), likeliest)


def from_entries(entries: Iterable[Json] | None, count: int | None = None) -> list[Logprob]:
    """As in Chat Completions, llama-server and Ollama."""
    return [
        score(
            bytes(entry.get("bytes") or entry["token"].encode(errors="replace")),
            entry.get("logprob"),
            from_entries(entry.get("top_logprobs"))[:count],
        )
        for entry in entries or ()
    ]


def from_columns(
    columns: Json | None, count: int | None, encoding: HarmonyEncoding
) -> list[Logprob]:
    """As in `/v1/completions`, where vLLM can write a token as its id."""

    def spell(token: str) -> bytes:
        if token.startswith(ID_PREFIX):
            return encoding.decode_bytes([int(token.removeprefix(ID_PREFIX))])
        if token.startswith("bytes:\\x"):
            return bytes.fromhex(token.removeprefix("bytes:").replace("\\x", ""))
        return token.encode(errors="replace")

    if not columns:
        return []
    if "content" in columns:
        return from_entries(columns["content"], count)
    tokens = columns["tokens"]
    tops = columns.get("top_logprobs") or [{}] * len(tokens)
    rows = zip(tokens, columns["token_logprobs"], tops, strict=False)
    found = [
        score(spell(token), own, (score(spell(t), p) for t, p in (top or {}).items()))
        for token, own, top in rows
    ]
    return [entry._replace(top=entry.top[:count]) for entry in found]


def to_entries(logprobs: Iterable[Logprob]) -> list[Json]:
    """As in Chat Completions and Responses."""

    def entry(logprob: Logprob) -> Json:
        text = logprob.token.decode(errors="replace")
        return {"token": text, "logprob": logprob.logprob, "bytes": list(logprob.token)}

    return [entry(own) | {"top_logprobs": list(map(entry, own.top))} for own in logprobs]


def to_columns(logprobs: Sequence[Logprob]) -> Json:
    """As in `/v1/completions`."""

    def name(token: bytes) -> str:
        """As OpenAI writes a token, which may be part of a character."""
        try:
            return token.decode()
        except UnicodeDecodeError:
            return "bytes:" + "".join(f"\\x{byte:02x}" for byte in token)

    return {
        "tokens": [name(own.token) for own in logprobs],
        "token_logprobs": [own.logprob for own in logprobs],
        "top_logprobs": [{name(top.token): top.logprob for top in own.top} for own in logprobs],
    }
