"""A scripted model, which is no language model, behind vLLM's routes and open to any page."""

import re
from contextlib import contextmanager

import harmony
from tests.inference.scripted import FINAL, THOUGHT, Wire, call

PYTHON_TOOL = harmony.Message.from_role_and_content(
    harmony.Role.SYSTEM, harmony.SystemContent.new().with_python_tool()
).to_dict()
CELL_BREAK = "\n---\n"


class OpenWire(Wire):
    """`keys` has each key that a request came with, and None if one came without."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.keys = set()

    def _respond(self, request, content):
        allowed = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "*"}
        if request.command == "OPTIONS":
            return 200, allowed, b""
        self.keys.add(request.headers.get("Authorization", "").removeprefix("Bearer ") or None)
        status, headers, body = super()._respond(request, content)
        return status, headers | allowed, body


@contextmanager
def serving(script, **options):
    wire = OpenWire("vllm", harmony.load_harmony_encoding_sync(), script, **options)
    with wire.serve() as wire.url:
        yield wire


def results_in(prompt):
    return re.findall(r"(?s)to=assistant<\|channel\|>\w+<\|message\|>(.*?)<\|end\|>", prompt)


def programmer(prompt, _is_constrained):
    """Runs the cells that the user's message holds, one by one."""
    task = re.findall(r"(?s)<\|start\|>user<\|message\|>(.*?)<\|end\|>", prompt)[-1]
    if cells := task.split(CELL_BREAK)[len(results_in(prompt)) :]:
        return f"<|channel|>analysis to=python code<|message|>{cells[0]}<|call|>"
    return f"{FINAL}All done.<|return|>"


def forecaster(prompt, _is_constrained):
    """Asks for Oslo's weather and repeats it; at low effort, it guesses."""
    if "Reasoning: low" in prompt:
        return f"{FINAL}No, it is warm in Oslo.<|return|>"
    if results := results_in(prompt):
        return f"{FINAL}Yes, it is {results[-1]} in Oslo.<|return|>"
    return THOUGHT + call("functions.get_weather", '{"city":"Oslo"}')
