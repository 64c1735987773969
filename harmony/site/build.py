"""Puts the site together. docs/hosting.md describes its layout."""

from __future__ import annotations

import gzip
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path

from harmony import vocab
from harmony.site import packages, runtime, store, tools
from harmony.site.lite import build_lite
from harmony.site.prebuilt import installed_site
from harmony.site.wheel import (
    LATER_NAME,
    PACKAGE,
    legal_text,
    write_browser_wheel,
    write_page_archives,
)
from harmony.version import __version__

# The wheel holds the web sources and the docs inside the package; a checkout has them beside it.
WEB = PACKAGE / "web" if (PACKAGE / "web").is_dir() else PACKAGE.parent / "web"
DOCS = WEB.parent / "docs"

_NPM_FILES = ("package.json", "package-lock.json")


def find_site() -> Path | None:
    """The folder of a site that is already built. This never builds one.

    It is the one that `HARMONY_SITE` names, that of the `playground` extra, or the fullest one that
    was built from these sources into the user's cache.
    """
    if ready := _ready_site():
        return ready
    sources = _digest_of_sources()
    for is_compiled, has_notebooks in product((True, False), repeat=2):
        folder = store.folder_for("site", _key(sources, is_compiled, has_notebooks))
        if folder.is_dir():
            return folder
    return None


def ensure_site(*, report: Callable[[str], object] = lambda line: None) -> Path:
    """Return the folder of the built site, building it into the user's cache if there is none.

    `report` gets a line for each slow step and for each optional step that is left out.
    """
    if ready := _ready_site():
        return ready

    compiler, jupyter_lite = runtime.find_compiler(), tools.find("jupyter-lite")
    if not compiler:
        report(
            "Left out: precompiling, which halves the page's start. "
            f"It needs pyodide-build on Python {runtime.PYTHON_VERSION}."
        )
    if not jupyter_lite:
        report(
            "Left out: the notebooks. "
            "They need jupyterlite-core, jupyterlite-pyodide-kernel and jupyter-server."
        )
    key = _key(_digest_of_sources(), bool(compiler), bool(jupyter_lite))
    return store.cached("site", key, lambda site: _build(site, compiler, jupyter_lite, report))


def _ready_site() -> Path | None:
    named = os.environ.get("HARMONY_SITE")
    if not named:
        # An owner's own wheels for the sandbox are in no site but one that is built here.
        return None if packages.extra_wheels() else installed_site()
    if not Path(named, "index.html").is_file():
        raise tools.SiteError(
            f"HARMONY_SITE names {named}, which holds no index.html. "
            "Point it at a folder made by `harmony playground --output`, or unset it."
        )
    return Path(named).absolute()


def _digest_of_sources() -> str:
    return store.digest(PACKAGE, WEB, DOCS, *packages.extra_wheels())


def _key(sources: str, is_compiled: bool, has_notebooks: bool) -> str:
    return store.digest(sources, f"{is_compiled} {has_notebooks}")


def _build(
    site: Path, compiler: str | None, jupyter_lite: str | None, report: Callable[[str], object]
) -> None:
    node, npm = tools.find_node()
    report("Building the playground. The first build downloads its packages and takes a minute.")
    project = store.cached(
        "npm",
        store.digest(*(WEB / name for name in _NPM_FILES)),
        lambda folder: _install_packages(npm, folder),
    )
    pyodide = _publish(runtime.ensure_runtime(project / "node_modules", compiler), site)
    wheel = write_browser_wheel(site / "wheels")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "wheel")
        write_page_archives(folder)
        runtime.precompile(folder, compiler)
        (compiled,) = folder.glob("*.whl")
        library = _publish(folder, site)

    ranks = site / vocab.SITE_PATH
    ranks.parent.mkdir()
    ranks.write_bytes(gzip.compress(vocab.bundled_path().read_bytes(), mtime=0))
    (site / "NOTICE.txt").write_text(legal_text("NOTICE"), encoding="utf-8")

    if jupyter_lite:
        build_lite(jupyter_lite, site, WEB / "notebooks", wheel, pyodide)

    wheels = packages.ensure_packages(compiler)
    facts = {
        "version": __version__,
        "pyodide": pyodide,
        "wheel": f"{library}/{compiled.name}",
        "later": f"{library}/{LATER_NAME}",
        "vocabulary": vocab.SITE_PATH,
        "notebooks": bool(jupyter_lite),
        "sandbox": {"folder": _publish(wheels, site), "packages": packages.lock_entries(wheels)},
    }
    # Node finds packages by walking up from the sources, so they go inside the npm project.
    with tempfile.TemporaryDirectory(dir=project) as scratch:
        sources = Path(scratch, "web")
        shutil.copytree(WEB, sources, ignore=shutil.ignore_patterns("node_modules"))
        command = (node, "build.js", site, json.dumps(facts), DOCS)
        tools.run("Bundling the page", *command, folder=sources)


def _install_packages(npm: str, folder: Path) -> None:
    for name in _NPM_FILES:
        shutil.copy(WEB / name, folder)
    tools.run("npm ci", npm, "ci", "--omit=dev", "--ignore-scripts", "--no-audit", folder=folder)


def _publish(folder: Path, site: Path) -> str:
    """Copy files to a path named for their contents, which browsers may then cache for good."""
    path = f"runtime/{store.digest(folder)}"
    shutil.copytree(folder, site / path)
    return path
