"""The wheel of the `playground` extra, which holds the whole built site and needs no Node."""

from __future__ import annotations

import importlib.metadata
from pathlib import Path

from harmony.site.tools import SiteError
from harmony.site.wheel import write_wheel
from harmony.version import __version__

DISTRIBUTION = "harmony-kit-site"
_FOLDER = "harmony_kit_site"


def write_site_wheel(site: Path, folder: Path) -> Path:
    contents = {
        f"{_FOLDER}/{file.relative_to(site).as_posix()}": file.read_bytes()
        for file in sorted(site.rglob("*"))
        if file.is_file()
    }
    return write_wheel(folder, contents, DISTRIBUTION, "harmony's playground and notebooks, built.")


def installed_site() -> Path | None:
    try:
        installed = importlib.metadata.distribution(DISTRIBUTION)
    except importlib.metadata.PackageNotFoundError:
        return None
    # The site has its own copy of the library, which would write other prompts than this one.
    if installed.version != __version__:
        raise SiteError(
            f"{DISTRIBUTION} is version {installed.version}, and harmony is {__version__}. "
            f"Install the matching wheel from `./build.sh wheel`, or uninstall {DISTRIBUTION}."
        )
    return Path(str(installed.locate_file(_FOLDER)))
