"""Several conversations in one forward pass of a transformers model, with no padding.

Their tokens stand in one row, so each weight is read once for all. Only attention is done apart,
on each conversation's own cache, exactly as if it were alone.

transformers' continuous batching is not used: it samples by itself, with no grammar for each
request, and on a CPU it is slower than a plain batch.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from transformers import AttentionInterface
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

IMPLEMENTATION = "harmony_packed"


class Pack:
    """One pass. `layers[index][row]` is a conversation's cache for a layer of the model, and
    `attention` is what the model would use by itself: "sdpa" or "eager"."""

    def __init__(
        self, layers: list[list[Any]], inputs: list[Sequence[int]], attention: str
    ) -> None:
        self._layers = layers
        self._inputs = inputs
        self._attention = attention
        self._sizes = list(map(len, inputs))
        self._masks: dict[tuple[int, int, int | None], torch.Tensor] = {}

    def logits(self, model: Any, lengths: list[int]) -> torch.Tensor:
        """For each conversation, which has `lengths` tokens so far, those after its last input."""
        spans = zip(lengths, self._sizes, strict=True)
        output = model(
            torch.tensor([[token for tokens in self._inputs for token in tokens]]),
            position_ids=torch.tensor([[n + at for n, size in spans for at in range(size)]]),
            logits_to_keep=torch.tensor(list(accumulate(self._sizes))) - 1,
            use_cache=False,
            pack=self,
        )
        logits: torch.Tensor = output.logits[0]
        return logits

    def attend(self, module: Any, states: Sequence[torch.Tensor], options: Any) -> torch.Tensor:
        if self._attention == "eager":
            attention = sys.modules[type(module).__module__].eager_attention_forward
        else:
            attention = ALL_ATTENTION_FUNCTIONS[self._attention]
        outputs = []
        parts = (state.split_with_sizes(self._sizes, 2) for state in states)
        for layer, query, key, value in zip(self._layers[module.layer_idx], *parts, strict=True):
            keys, values = layer.update(key, value)
            if query.shape[2] == 1 and self._attention == "sdpa":
                outputs.append(_attend_once(query, keys, values, options.get("scaling")))
                continue
            mask = self._mask(query, keys.shape[2], getattr(layer, "sliding_window", None))
            outputs.append(attention(module, query, keys, values, mask, **options)[0])
        return torch.cat(outputs, 1) if len(outputs) > 1 else outputs[0]

    def _mask(self, query: torch.Tensor, width: int, window: int | None) -> torch.Tensor | None:
        """A single token sees all that its cache gives. sdpa is causal by itself from the start."""
        size = query.shape[2]
        is_eager = self._attention == "eager"
        if size == 1 or (size == width <= (window or width) and not is_eager):
            return None
        if (key := (size, width, window)) not in self._masks:
            behind = torch.arange(width - size, width)[:, None] - torch.arange(width)
            mask = (behind >= 0) & (behind < (window or width))
            if is_eager:
                mask = torch.where(mask, 0, torch.finfo(query.dtype).min).to(query.dtype)
            self._masks[key] = mask[None, None]
        return self._masks[key]


def _attend_once(query: Any, keys: Any, values: Any, scale: float | None) -> torch.Tensor:
    """The heads that share their keys go in as one head's queries, so the cache is read once."""
    _, heads, _, size = query.shape
    grouped = query.reshape(1, keys.shape[1], -1, size)
    output = torch.nn.functional.scaled_dot_product_attention(grouped, keys, values, scale=scale)
    return output.reshape(1, 1, heads, -1)


def _attend(
    module: Any, query: Any, key: Any, value: Any, attention_mask: Any, pack: Pack, **options: Any
) -> tuple[torch.Tensor, None]:
    return pack.attend(module, (query, key, value), options), None


AttentionInterface.register(IMPLEMENTATION, _attend)
