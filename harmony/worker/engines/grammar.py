"""Holds sampling to a JSON Schema, or to one of several texts, through llguidance."""

from __future__ import annotations

import json
from collections.abc import Collection
from types import SimpleNamespace

import numpy as np
from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper
from numpy.typing import NDArray

from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.inference.backend import Job
from harmony.schema.keywords import Schema
from harmony.tokens import FIRST_SPECIAL, RETURN

# A model that is refused its next word would otherwise fill its budget with white space.
_WHITE_SPACE = r"\x20|\n[\x20\t]{0,20}"


class Grammar:
    def __init__(self, tokenizer: LLTokenizer, job: Job) -> None:
        if job.schema is None:
            texts = (json.dumps(choice, ensure_ascii=False) for choice in job.choices)
            grammar = LLMatcher.grammar_from_lark(f"start: {' | '.join(texts)}")
        else:
            grammar = compile_schema(job.schema)
        self._matcher = LLMatcher(tokenizer, grammar, log_level=0)
        self.end_tokens: Collection[int] = tokenizer.eos_tokens

    def allowed(self, size: int) -> NDArray[np.bool_]:
        """For each of `size` token ids, whether it may come next."""
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        if self._matcher.is_error():
            raise _refusal(self._matcher.get_error())
        return np.unpackbits(bits, count=size, bitorder="little").view(np.bool_)

    def accept(self, token: int) -> None:
        self._matcher.consume_token(token)


def compile_schema(schema: Schema) -> str:
    # The schema's own "x-guidance" could switch enforcement off.
    plain = {key: value for key, value in schema.items() if key != "x-guidance"}
    try:
        grammar = LLMatcher.grammar_from_json_schema(
            json.dumps(plain), overrides={"whitespace_pattern": _WHITE_SPACE}
        )
    except ValueError as error:
        raise _refusal(str(error)) from error
    failed, remarks = LLMatcher.validate_grammar_with_warnings(grammar)
    if failed:
        raise _refusal(remarks[0])
    return grammar


def harmony_tokenizer(encoding: HarmonyEncoding, size: int) -> LLTokenizer:
    class TokenTable(SimpleNamespace):
        def __call__(self, text: str) -> list[int]:
            return encoding.encode(text + "", disallowed_special=())

    # llguidance marks a control token by a first byte that UTF-8 never has.
    pieces = [encoding.decode_bytes([token]) for token in range(FIRST_SPECIAL)]
    pieces += [b"\xff<[%d]>" % token for token in range(FIRST_SPECIAL, size)]
    vocabulary = TokenTable(tokens=pieces, eos_token_id=RETURN, bos_token_id=None)
    return LLTokenizer(TokenizerWrapper(vocabulary), slices=LLTokenizer.json_slices())


def _refusal(reason: str) -> InputError:
    summary = reason.partition("\n")[0][:300]
    return InputError(f"The JSON Schema cannot be enforced: {summary}")
