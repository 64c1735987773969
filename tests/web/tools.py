"""The programs that the browser tests need."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PATIENCE_MS = int(os.environ.get("HARMONY_PATIENCE_MS", "90000"))

# Nothing but loopback resolves, so a request to another host fails here as it would offline.
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def require(found, what):
    """A missing tool skips its tests on a developer's machine, and fails them in CI."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} was not found")
    return found


def find_program(variable, *names):
    return os.environ.get(variable) or next(filter(None, map(shutil.which, names)), None)


def find_chromium(playwright):
    found = find_program("HARMONY_CHROMIUM", "chromium", "chromium-browser", "google-chrome")
    if not found and Path(playwright.chromium.executable_path).exists():
        found = playwright.chromium.executable_path
    return require(found, "Chromium (install it, or name it in HARMONY_CHROMIUM)")


def launch_chromium(playwright, *flags):
    found = find_chromium(playwright)
    return playwright.chromium.launch(executable_path=found, args=[*CHROMIUM_FLAGS, *flags])


def open_context(browser, **settings):
    defaults = {"viewport": {"width": 1400, "height": 1400}, "service_workers": "block"}
    context = browser.new_context(**{**defaults, **settings})
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    context.set_default_timeout(PATIENCE_MS)
    return context


def bundle(source, *flags):
    """Bundle JavaScript that imports from web/src or web/node_modules."""
    command = [ROOT / "web/node_modules/.bin/esbuild", "--bundle", "--log-level=error", *flags]
    return subprocess.check_output(command, input=source, cwd=ROOT / "web", encoding="utf-8")
