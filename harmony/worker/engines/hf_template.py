"""A model's own tokenizer and chat template, through transformers."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from jinja2 import TemplateError
from llguidance import LLTokenizer
from tokenizers.decoders import DecodeStream
from transformers import AutoTokenizer

from harmony.errors import InputError
from harmony.inference.template import Chat, ChatTemplate
from harmony.tokens import CHANNEL, VOCABULARY_SIZE
from harmony.worker.engines.checkpoint import Checkpoint
from harmony.worker.errors import ModelError
from harmony.worker.weights import TOKENIZER_FILES

# Chat templates end a turn with these, and many a model's settings leave them out.
_TURN_ENDS = ("<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<|end|>")


def load_template(checkpoint: Checkpoint, vocabulary_size: int) -> HfTemplate | None:
    """None for a model that speaks Harmony."""
    if checkpoint.config.get("model_type") == "gpt_oss" and vocabulary_size > CHANNEL:
        return None
    if not any((checkpoint.folder / file).is_file() for file in TOKENIZER_FILES):
        if vocabulary_size in (VOCABULARY_SIZE - 1, VOCABULARY_SIZE):
            return None
        raise ModelError(f"The model {checkpoint.name} has no tokenizer.json.")
    tokenizer = AutoTokenizer.from_pretrained(checkpoint.folder, trust_remote_code=False)
    if tokenizer.convert_tokens_to_ids("<|channel|>") == CHANNEL:
        return None
    return HfTemplate(tokenizer, checkpoint.name)


class HfTemplate(ChatTemplate):
    def __init__(self, tokenizer: Any, model_name: str) -> None:
        self._tokenizer = tokenizer
        self._model_name = model_name
        added = tokenizer.added_tokens_decoder
        self._controls = {token.content: id_ for id_, token in added.items() if token.special}
        ends = [name for name in _TURN_ENDS if name in str(tokenizer.chat_template)]
        self.stop_tokens = frozenset(
            self._controls[name] for name in (*ends, tokenizer.eos_token) if name in self._controls
        )

    async def apply(self, chat: Chat) -> str:
        return await asyncio.to_thread(self._apply, chat)

    def _apply(self, messages: Chat) -> str:
        if not self._tokenizer.chat_template:
            raise InputError(f"{self._model_name} has no chat template. Use /v1/completions.")
        try:
            return str(
                self._tokenizer.apply_chat_template(
                    messages, tokenize=False, add_generation_prompt=True
                )
            )
        except TemplateError as error:
            raise InputError(f"The model's chat template refuses the messages: {error}") from error

    async def encode(self, text: str) -> list[int]:
        encode = self._tokenizer.backend_tokenizer.encode
        return list((await asyncio.to_thread(encode, text, add_special_tokens=False)).ids)

    async def control_spellings(self, text: str) -> set[str]:
        return {spelling for spelling in self._controls if spelling in text}

    def decoder(self, prompt: Sequence[int]) -> Callable[[int], str]:
        """A function from each next token to the text that it completes."""
        stream = DecodeStream(skip_special_tokens=True)
        backend = self._tokenizer.backend_tokenizer
        for token in prompt[-4:]:  # Some tokenizers drop the space that begins a text.
            stream.step(backend, token)
        return lambda token: stream.step(backend, token) or ""

    def spell(self, tokens: Sequence[int]) -> bytes:
        return str(self._tokenizer.decode(tokens)).encode()

    def grammar_tokenizer(self, size: int, stop_tokens: Sequence[int]) -> LLTokenizer:
        described = self._tokenizer.backend_tokenizer.to_str()
        size = max(size, len(self._tokenizer))
        return LLTokenizer(described, n_vocab=size, eos_token=list(stop_tokens))
