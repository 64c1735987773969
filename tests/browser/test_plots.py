"""Plots of the sandbox's kernel: real matplotlib, natively, and its stand-in."""

import base64
import sys
from xml.etree import ElementTree

import pytest

from harmony.browser.sandbox import pyplot
from harmony.evaluation.kernel import Kernel


def pictures(code):
    outcome = Kernel().cell(code, "")
    return outcome["text"], [base64.b64decode(url.partition(",")[2]) for url in outcome["images"]]


def test_each_matplotlib_figure_is_shown_once():
    code = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()\nplt.figure()"
    text, images = pictures(code)
    assert [image[:4] for image in images] == [b"\x89PNG"] * 2
    assert text.splitlines() == [f"<Figure size 640x480 with {n} Axes>" for n in (0, 1)]
    assert pictures("1") == ("1", [])


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", pyplot)
    return lambda code: pictures(f"import sys; plt = sys.modules['matplotlib.pyplot']\n{code}")


@pytest.mark.parametrize(
    ("code", "shape", "count"),
    [
        ("plt.figure(figsize=(4, 3)); plt.scatter([1, 2, 3], [4, 5, 6], c='r')", "circle", 3),
        ("plt.plot([0, 1], [2, 3], 'r--', [0, 1], [1, 0]); plt.grid(True)", "path", 2),
        ("fig, ax = plt.subplots(); ax.plot([1, float('nan'), 2, 3])", "path", 2),
        ("plt.bar(['a', '<b>'], [1, 2]); plt.tight_layout()", "rect", 2),
        ("plt.hist([1, 1, 2, 9], bins=4)", "rect", 4),
    ],
)
def test_the_stand_in_draws_the_common_plots(stand_in, code, shape, count):
    text, (image,) = stand_in(f"{code}\nplt.title('A & B'); plt.show()")
    svg = ElementTree.fromstring(image)
    series = (group for group in svg.iter() if "series" in group.get("class", ""))
    assert sum(part.tag.endswith(shape) for group in series for part in group) == count, text
    assert "A & B" in svg.itertext()


@pytest.mark.parametrize("code", ["plt.yscale('log')", "plt.bar(['a'], [1], bottom=[2])"])
def test_the_stand_in_refuses_what_it_would_draw_wrongly(stand_in, code):
    text, images = stand_in(code)
    assert "matplotlib is not installed" in text
    assert images == []


def test_the_stand_in_refuses_labels_that_it_cannot_put_on_their_bars(stand_in):
    text, _ = stand_in("plt.bar([-0.2, 0.8], [1, 2]); plt.xticks([0, 1], ['a', 'b'])")
    assert "has no tick labels" in text


def test_the_stand_in_keeps_labels_and_a_plot_that_is_saved_and_closed(stand_in):
    code = """plt.bar([0, 1], [1, 2]); plt.bar([0, 1], [1, 1])
plt.xticks([0, 1], ["Oslo", "Rome"]); plt.legend(["May", "June"])
plt.savefig("plot.png"); plt.close()"""
    _, (image,) = stand_in(code)
    assert {"Oslo", "Rome", "May", "June"} <= set(ElementTree.fromstring(image).itertext())
