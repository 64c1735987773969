"""Does vLLM's forward passes with Transformers, since its wheel has no kernels for a CPU.

The routes, Harmony handling, scheduler, stop rules and grammars stay vLLM's. Its model code and
sampler do not run: this always takes the likeliest token. It depends on one version's internals.
"""

from dataclasses import dataclass

import torch
from transformers import AutoModelForCausalLM
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

CHUNK_TOKENS = 512
BITS = torch.arange(32)


@dataclass
class Sequence:
    unread: list[int]
    cache: object = None


class TransformersWorker(WorkerBase):
    def init_device(self):
        self.sequences = {}

    def load_model(self):
        self.network = AutoModelForCausalLM.from_pretrained(self.model_config.model)

    def initialize_from_config(self, kv_cache_config):
        """Each sequence has a cache of its own, so vLLM's is not needed."""

    def get_kv_cache_layer_configs(self):
        return {}

    def get_supported_kv_cache_layouts(self):
        return ["LBNHC"]

    def get_supported_tasks(self):
        return ("generate",)

    def compile_or_warm_up_model(self):
        return CompilationTimes(0, 0)

    def execute_model(self, schedule):
        """None tells vLLM to ask for the tokens, once it has the grammars' masks."""
        for request_id in schedule.finished_req_ids:
            self.sequences.pop(request_id, None)
        for request in schedule.scheduled_new_reqs:
            self.sequences[request.req_id] = Sequence(request.prefill_token_ids)
        self.scheduled = list(schedule.num_scheduled_tokens)
        return None if self.scheduled else ModelRunnerOutput([])

    def sample_tokens(self, grammars):
        masks = {}
        if grammars:
            ids = grammars.structured_output_request_ids
            masks = dict(zip(ids, grammars.grammar_bitmask, strict=False))
        tokens = [self._advance(self.sequences[id_], masks.get(id_)) for id_ in self.scheduled]
        return ModelRunnerOutput(self.scheduled, tokens)

    @torch.no_grad()
    def _advance(self, sequence, mask):
        for chunk in torch.tensor(sequence.unread).split(CHUNK_TOKENS):
            output = self.network(chunk[None], past_key_values=sequence.cache, logits_to_keep=1)
            sequence.cache = output.past_key_values
        logits = output.logits[0, -1]
        if mask is not None:
            is_allowed = (torch.tensor(mask)[:, None] >> BITS & 1).flatten().bool()
            logits = logits.masked_fill(~is_allowed, -torch.inf)
        sequence.unread = [int(logits.argmax())]
        return sequence.unread
