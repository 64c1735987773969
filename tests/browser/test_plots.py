"""Plots of the sandbox's kernel, with real matplotlib. Here that runs outside a browser."""

import base64

import pytest

from harmony.browser.sandbox import SandboxKernel

PNG = b"\x89PNG"


@pytest.fixture
def pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(code):
        outcome = SandboxKernel().cell(f"import matplotlib.pyplot as plt\n{code}", "")
        images = [base64.b64decode(url.partition(",")[2]) for url in outcome["images"]]
        return outcome["text"], [image[:4] for image in images]

    return run


def test_each_figure_is_shown_once(pictures):
    text, images = pictures("plt.plot([1, 2])\nplt.savefig('a.png')\nplt.show()\nplt.figure()")
    assert images == [PNG] * 2
    assert text.splitlines() == [f"<Figure size 640x480 with {n} Axes>" for n in (0, 1)]
    assert pictures("1") == ("1", [])


def test_a_plot_that_is_saved_and_closed_is_shown(pictures):
    assert pictures("plt.pie([1, 2]); plt.savefig('a.png'); plt.close()")[1] == [PNG]
