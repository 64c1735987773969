"""A scripted model: in this process, or behind the wire formats of other people's servers.

It is no language model, and the servers are not the real ones.
"""

import asyncio
import json
import re
from contextlib import contextmanager

import harmony
from harmony.events import End, Finish, Notice, Text
from harmony.inference.backend import CompletionBackend, Step
from harmony.inference.generate import generate
from harmony.inference.sampling import Sampling
from harmony.protocols import chat
from tests.inference.loopback import mock_server

START = "<|start|>assistant"
THOUGHT = "<|channel|>analysis<|message|>Hm.<|end|>" + START
FINAL = "<|channel|>final<|message|>"
_OTHERS_LAST_MESSAGE = re.compile(r".*<\|start\|>(?!assistant).*?<\|end\|>", re.DOTALL)


def call(recipient, body):
    return f"<|channel|>commentary to={recipient} <|constrain|>json<|message|>{body}<|call|>"


def reply_so_far(prompt):
    return prompt[_OTHERS_LAST_MESSAGE.match(prompt).end() :].removeprefix(START)


def continuation(prompt, is_constrained, writes, again=None):
    """It writes `writes`; held to a grammar, or put off that course, it writes `again`."""
    written, again = reply_so_far(prompt), again or writes
    for text in (again,) if is_constrained else (writes, again):
        if text.startswith(written):
            return text[len(written) :]
    return again.rpartition("<|message|>" if written.endswith("<|message|>") else START)[2]


class Scripted(CompletionBackend):
    """`script(prompt, is_constrained)` gives the text that follows a prompt."""

    def __init__(self, encoding, script, *, is_exact=False, template=None):
        self._encoding, self._script, self._is_exact = encoding, script, is_exact
        if template:
            self.use_template(template)
        self.jobs = []

    def enforces(self, schema):
        return self._is_exact

    async def generate(self, job):
        prompt = self._encoding.decode(job.prompt)
        self.jobs.append((prompt, job))
        text = self._script(prompt, job.schema is not None or bool(job.choices))
        for token in self._encoding.encode(text, allowed_special="all")[: job.max_tokens]:
            yield (step := Step([token], self._encoding.decode([token])).cut_at(job.stop_tokens))
            if step.stop_token:
                return


class Outcome:
    def __init__(self, events):
        self.events = events
        ends = [event for event in events if isinstance(event, End)]
        self.reasoning, self.answer = (
            "".join(e.text for e in events if isinstance(e, Text) and e.kind == kind)
            for kind in ("reasoning", "answer")
        )
        self.calls = [(e.message.recipient, e.message.text) for e in ends if e.kind == "call"]
        self.notices = [event.code for event in events if isinstance(event, Notice)]
        finish = next(event for event in events if isinstance(event, Finish))
        self.reason, self.usage = finish.reason, finish.usage


def run_turn(encoding, backend, **fields):
    request = chat.read({"messages": [{"role": "user", "content": "Hi"}], **fields}, encoding)

    async def collect():
        return [event async for event in generate(request, backend)]

    return Outcome(asyncio.run(collect()))


def say(model, text="Hello!", **settings):
    """The messages of a turn, through `model.stream`."""

    async def collect():
        conversation = harmony.from_openai([{"role": "user", "content": text}])
        events = model.stream(conversation, **Sampling(**settings).to_dict())
        return [event.message async for event in events if event.type == "message_end"]

    return asyncio.run(collect())


def events(records):
    return "".join(f"data: {json.dumps(record)}\n\n" for record in records) + "data: [DONE]\n\n"


class Wire:
    """The routes of one kind of server. `requests` has the bodies that asked for output."""

    def __init__(self, kind, encoding, script, models=("openai/gpt-oss-20b",)):
        self.kind, self.encoding, self.script, self.models = kind, encoding, script, models
        self.requests = []
        # What vLLM's route answers first: each a status, headers and a body.
        self.refusals = []

    @property
    def prompts(self):
        prompts = (body.get("prompt") or body["input_ids"] for body in self.requests)
        return [text if isinstance(text, str) else self.encoding.decode(text) for text in prompts]

    @contextmanager
    def serve(self):
        with mock_server(self._respond) as url:
            yield url

    def _respond(self, request, content):
        body = json.loads(content or "{}")
        if request.path == "/v1/models":
            models = [{"id": name, "owned_by": self.kind} for name in self.models]
            answer = {"data": models}
        elif handle := getattr(self, f"{self.kind}{request.path.replace('/', '_')}", None):
            answer = handle(body)
        else:
            return 404, {}, b'{"error":"no such route"}'
        if isinstance(answer, tuple):
            return answer
        if isinstance(answer, int):
            return answer, {}, b'{"error":{"message":"refused"}}'
        return 200, {}, (answer if isinstance(answer, str) else json.dumps(answer)).encode()

    def _write(self, body, prompt, limit, is_constrained, stop_tokens=(200002, 200012)):
        self.requests.append(body)
        prompt = prompt if isinstance(prompt, str) else self.encoding.decode(prompt)
        has_turn = _OTHERS_LAST_MESSAGE.match(prompt)
        text = self.script(prompt, is_constrained) if has_turn else "assistant"
        tokens = self.encoding.encode(text, allowed_special="all")[:limit]
        for at, token in enumerate(tokens):
            if token in stop_tokens:
                return tokens[: at + 1], "stop"
        return tokens, "length"

    def _text(self, tokens, reason):
        """Without the stop token, and cut anywhere."""
        text = self.encoding.decode(tokens[:-1] if reason == "stop" else tokens)
        return [text[at : at + 5] for at in range(0, len(text), 5)]

    def vllm_v1_completions(self, body):
        if self.refusals:
            return self.refusals.pop(0)
        is_constrained = "response_format" in body or "structured_outputs" in body
        tokens, reason = self._write(
            body, body["prompt"], body["max_tokens"], is_constrained, body["stop_token_ids"]
        )
        choices = [
            {"text": "x", "token_ids": tokens[at : at + 3]} for at in range(0, len(tokens), 3)
        ]
        choices.append({"text": "", "token_ids": [], "finish_reason": reason})
        return events({"choices": [choice]} for choice in choices)

    def sglang_generate(self, body):
        settings = body["sampling_params"]
        is_constrained = "json_schema" in settings or "regex" in settings
        tokens, reason = self._write(
            body,
            body["input_ids"],
            settings["max_new_tokens"],
            is_constrained,
            settings["stop_token_ids"],
        )
        records = [
            {"output_ids": tokens[:count], "meta_info": {"completion_tokens": count}}
            for count in range(1, len(tokens) + 1)
        ]
        records[-1]["meta_info"]["finish_reason"] = {"type": reason}
        return events(records)

    def library_api_tags(self, body):
        return {"models": [{"name": name} for name in self.models]}

    def library_api_generate(self, body):
        limit = body["options"]["num_predict"]
        is_constrained = "format" in body or body["prompt"].endswith("to=functions")
        tokens, reason = self._write(body, body["prompt"], limit, is_constrained)
        records = [{"response": piece, "done": False} for piece in self._text(tokens, reason)]
        records.append(
            {"response": "", "done": True, "done_reason": reason, "eval_count": len(tokens)}
        )
        return "".join(json.dumps(record) + "\n" for record in records)

    def text_v1_completions(self, body):
        if not isinstance(body["prompt"], str) or "skip_special_tokens" in body:
            return 400
        # It has no grammar, but it is lucky the second time.
        is_second = reply_so_far(
            body["prompt"] + "<|start|>x<|end|>" * ("<|end|>" not in body["prompt"])
        )
        tokens, reason = self._write(body, body["prompt"], body["max_tokens"], bool(is_second))
        choices = [{"text": piece} for piece in self._text(tokens, reason)]
        return events({"choices": [c]} for c in [*choices, {"text": "", "finish_reason": reason}])
