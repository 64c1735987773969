"""A page with a Pyodide of its own, which loads converted models through `harmony.browser`."""

from contextlib import contextmanager

import numpy as np

from harmony.site.wheel import WHEEL_NAME
from tests.web.hosting import Host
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


@contextmanager
def running_models(browser, site, folder):
    """Gives a function that evaluates an expression, with `model` loaded from under `folder`."""
    pyodide = next(site.glob("runtime/*/pyodide.mjs")).parent.relative_to(site)
    with Host(site) as host, open_context(browser) as context:
        host.folders["/models/"] = folder
        script = WORKER.replace("PYODIDE", f"{host.url}{pyodide}")
        script = script.replace("WHEEL", f"{host.url}wheels/{WHEEL_NAME}")
        page = context.new_page()
        page.goto(host.page("own.html", "<!doctype html><title>Own page</title>"))
        url = host.page("own.js", script, "text/javascript")
        page.evaluate("url => { window.worker = new Worker(url, { type: 'module' }); }", url)

        def run(name, expression, device=None):
            load = f"harmony.browser.load_model('{host.origin}/models/{name}', device={device!r})"
            lines = ["import harmony", f"model = await {load}", f"result = {expression}"]
            return page.evaluate(RUN, "\n".join([*lines, "model.close()", "str(result)"]))

        run.folder = folder
        yield run


def tokens_after(length):
    """An expression for the eight likeliest tokens that follow a prompt of that length."""
    job = f"harmony.inference.backend.Job(range({length}), harmony.inference.Sampling(8, 0), 8)"
    steps = f"(await model.open()).backend.generate({job})"
    return f"[token async for step in {steps} for token in step.tokens]"


def random_llama():
    """The config and the weights of a model of one layer, with gpt-oss's vocabulary."""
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
    return config, weights
