"""Real attention in transformers.js: SmolLM2, and random weights with gpt-oss's vocabulary."""

import json
import shutil
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from tests.web.llama_to_onnx import convert, read_bfloat16
from tests.web.own_pyodide import random_llama, running_models, tokens_after


@pytest.fixture(scope="module")
def run(browser, site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")
    with running_models(browser, site, folder) as run:
        yield run
    shutil.rmtree(folder)


@pytest.mark.long
def test_a_small_real_model_answers_through_its_own_template(run):
    files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    source = Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files))
    config, weights = json.loads((source / files[0]).read_text()), read_bfloat16(source / files[1])
    convert(run.folder / "smol", config, weights)
    for name in files[2:]:
        shutil.copy(source / name, run.folder / "smol")
    question = (
        "harmony.from_openai([{'role': 'user', 'content': 'What is the capital of France?'}])"
    )
    events = f"model.stream({question}, temperature=0, max_tokens=7)"
    answer = f"[e.message.text async for e in {events} if e.type == 'message_end']"
    assert run("smol", answer) == "['The capital of France is Paris.']"


@pytest.mark.long
def test_a_long_prompt_needs_no_logits_for_all_of_it_and_gives_the_same_reply(run):
    config, weights = random_llama()
    convert(run.folder / "all", config, weights)
    convert(run.folder / "last", config, weights, only_last_logits=True)
    # Logits for all of this would not fit in WebAssembly's 4 GiB.
    replies = [run(name, tokens_after(5500)) for name in ("all", "last")]
    assert replies[0] == replies[1]
    assert len(set(json.loads(replies[0]))) > 4
