"""The package as its users install it, away from the checkout."""

import os
import shutil
import subprocess
import sys
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from harmony.site.prebuilt import write_site_wheel
from tests.inference.scripted import Wire
from tests.site.serving import serving
from tests.web.tools import ROOT
from tests.worker.serving import worker

PIP = [sys.executable, "-m", "pip"]


def run(*command, folder=ROOT):
    return subprocess.check_output(command, cwd=folder, text=True)


@pytest.fixture
def clone(tmp_path):
    clone = tmp_path / "clone"
    for name in run("git", "ls-files", "-co", "--exclude-standard").splitlines():
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    return clone


@pytest.fixture
def python(tmp_path, monkeypatch):
    """With no pip of its own, as uv and pipx make them, and with a space in its path."""
    for variable in ("HARMONY_SITE", "PYTHONPATH"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.chdir(tmp_path)
    python = tmp_path / "an environment/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", python.parents[1])
    return python


def test_installed_from_a_git_url_it_builds_and_serves_the_page(clone, python, new_playground):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (
        ["init", "-q"],
        ["add", "."],
        [*identity, "commit", "--no-gpg-sign", "-qm", "Test"],
    ):
        run("git", *step, folder=clone)
    run(*PIP, "--python", python, "install", "-q", f"git+{clone.as_uri()}")
    shutil.rmtree(clone)
    assert not list(python.parents[1].rglob("node_modules"))

    with serving(python.with_name("harmony")) as (url, process):
        expect(new_playground().visit(url).prompt).to_contain_text("namespace functions")
        process.kill()
        assert "Left out: the notebooks." in process.stderr.read()


def test_with_the_sites_wheel_the_page_and_notebooks_need_no_node(
    site, clone, python, tmp_path, new_playground, encoding
):
    wheels = tmp_path / "wheels"
    run(*PIP, "wheel", "-q", "--no-deps", "--wheel-dir", wheels, clone)
    (library,) = wheels.iterdir()
    assert library.stat().st_size < 3_000_000
    both = [f"{library}[playground,serve]", write_site_wheel(site, wheels)]
    run(*PIP, "--python", python, "install", "-q", "--no-compile", *both)

    command = python.with_name("harmony")
    nothing_else = {"PATH": "", "HARMONY_CACHE": str(tmp_path / "cache")}
    wire = Wire("vllm", encoding, lambda *_: "<|return|>")
    with (
        serving(command, env=os.environ | nothing_else) as (url, _),
        wire.serve() as model,
        worker("--model", model, harmony=[command], env=nothing_else) as served,
    ):
        for address in (url, f"{served.url}/"):
            expect(new_playground().visit(address).prompt).to_contain_text("namespace functions")
            with urlopen(f"{address}lite/lab/index.html") as notebooks:
                assert b"jupyter-config-data" in notebooks.read()
    assert not list(tmp_path.glob("cache/site*"))
