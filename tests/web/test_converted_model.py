"""Real attention in transformers.js: SmolLM2, and random weights with gpt-oss's vocabulary."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download

from harmony.site.wheel import WHEEL_NAME
from tests.web.hosting import Host
from tests.web.llama_to_onnx import convert, read_bfloat16
from tests.web.tools import open_context

WORKER = """
import { loadPyodide } from "PYODIDE/pyodide.mjs";
const ready = loadPyodide({ packages: ["micropip"] }).then(async pyodide => {
  await pyodide.runPythonAsync("import micropip; await micropip.install('WHEEL')");
  return pyodide;
});
onmessage = async ({ data }) =>
  postMessage(await (await ready).runPythonAsync(data).catch(error => error.message));
"""
RUN = """code => new Promise(resolve => {
  worker.onmessage = ({ data }) => resolve(data);
  worker.postMessage(code);
})"""


@pytest.fixture(scope="module")
def run(browser, site, tmp_path_factory):
    """Runs code in Pyodide with `model` loaded from a folder under `run.folder`."""
    pyodide = next(site.glob("runtime/*/pyodide.mjs")).parent.relative_to(site)
    with Host(site) as host, open_context(browser) as context:
        script = WORKER.replace("PYODIDE", f"{host.url}{pyodide}")
        script = script.replace("WHEEL", f"{host.url}wheels/{WHEEL_NAME}")
        page = context.new_page()
        page.goto(host.page("own.html", "<!doctype html><title>Own page</title>"))
        url = host.page("own.js", script, "text/javascript")
        page.evaluate("url => { window.worker = new Worker(url, { type: 'module' }); }", url)

        def run(name, expression):
            load = f"await harmony.browser.load_model('{host.origin}/models/{name}')"
            code = (
                f"import harmony\nmodel = {load}\nresult = {expression}\nmodel.close()\nstr(result)"
            )
            return page.evaluate(RUN, code)

        run.folder = host.folders["/models/"] = tmp_path_factory.mktemp("converted")
        yield run
    shutil.rmtree(run.folder)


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


def test_a_long_prompt_needs_no_logits_for_all_of_it_and_gives_the_same_reply(run):
    size, chance = 32, np.random.default_rng(0)
    config = {
        "model_type": "llama",
        "vocab_size": 201088,
        "hidden_size": size,
        "rms_norm_eps": 1e-5,
    }
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}
    config |= {"max_position_embeddings": 8192, "rope_theta": 10000}
    shapes = {"embed_tokens": (201088, size), "norm": (size,)}
    shapes |= {f"layers.0.{name}_layernorm": (size,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (size, size) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (size, size) for name in ("gate", "up", "down")}
    weights = {f"model.{name}.weight": chance.normal(size=shape) for name, shape in shapes.items()}
    convert(run.folder / "all", config, weights)
    convert(run.folder / "last", config, weights, only_last_logits=True)
    # Logits for all of this would not fit in WebAssembly's 4 GiB.
    job = "harmony.inference.backend.Job(range(5500), harmony.inference.Sampling(8, 0), 8)"
    steps = f"(await model.open()).backend.generate({job})"
    tokens = f"[token async for step in {steps} for token in step.tokens]"
    replies = [run(name, tokens) for name in ("all", "last")]
    assert replies[0] == replies[1]
    assert len(set(json.loads(replies[0]))) > 4
