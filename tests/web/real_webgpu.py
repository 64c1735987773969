"""The bridge on WebGPU, through Chromium's software adapter: `./build.sh real webgpu`.

That adapter has no 16-bit floats, so q4f16 and fp16 do not run here.
"""

import json

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.web.llama_to_onnx import convert
from tests.web.own_pyodide import random_llama, running_models, tokens_after
from tests.web.tools import launch_chromium


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright, "--enable-unsafe-webgpu")


def test_webgpu_writes_the_same_tokens_as_webassembly(browser, site, tmp_path):
    convert(tmp_path / "random", *random_llama())
    # The longer prompt is read in chunks.
    replies = f"[model.plan.device], {tokens_after(20)}, {tokens_after(400)}"
    with running_models(browser, site, tmp_path) as run:
        on_gpu = run("random", f"__import__('json').dumps([{replies}])", "webgpu")
        on_processor = run("random", f"__import__('json').dumps([{replies}])")
    gpu_device, *gpu_tokens = json.loads(on_gpu)
    default_device, *tokens = json.loads(on_processor)
    assert (gpu_device, default_device) == (["webgpu"], ["wasm"])
    assert gpu_tokens == tokens
    assert len(set(tokens[1])) > 4


def test_the_page_takes_a_software_adapter_for_no_gpu(fresh, host):
    fresh.tab("Run")
    expect(fresh.field("Ways to run")).to_contain_text("its WebGPU has no GPU behind it")
    fresh.use_model(host)
    fresh.run()
    fresh.expect_run("Finished")
    expect(fresh.panel).to_contain_text("is loaded on WebAssembly")
