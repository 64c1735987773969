"""Tells which extras are installed, without paying for their imports."""

import platform
import sys
from importlib.util import find_spec

from harmony.errors import MissingExtraError

APPLE_SILICON = sys.platform == "darwin" and platform.machine() == "arm64"

_SERVE = ("httpx", "huggingface_hub", "prometheus_client", "psutil", "starlette", "uvicorn")
_MODULES = {
    "serve": _SERVE,
    "mlx": (*_SERVE, "llguidance", "mlx", "mlx_lm"),
    "cpu": (*_SERVE, "accelerate", "llguidance", "torch", "transformers"),
    "speech": (*_SERVE, "soundfile", "soxr", "voxcpm"),
}


def installed(extra: str) -> bool:
    return all(find_spec(module) for module in _MODULES[extra])


def require(feature: str, extra: str) -> None:
    if not installed(extra):
        raise MissingExtraError(feature, extra)


def require_engine(engine: str) -> None:
    """Which engine the files need is known only later; every engine needs at least this."""
    if engine == "remote":
        require("The remote engine", "serve")
    elif not installed("serve"):
        extra = "mlx" if engine == "mlx" or (engine == "auto" and APPLE_SILICON) else "cpu"
        raise MissingExtraError("Running a model", extra)
