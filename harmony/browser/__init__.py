"""Models that run in the browser, through transformers.js. They need Pyodide."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harmony.browser.bridge import BridgeError
    from harmony.browser.model import (
        BrowserModel,
        ModelPlan,
        cached_models,
        delete_model,
        inspect_model,
        load_model,
    )

__all__ = [
    "BridgeError",
    "BrowserModel",
    "ModelPlan",
    "cached_models",
    "delete_model",
    "inspect_model",
    "load_model",
]


def __getattr__(name: str) -> Any:
    """The page shows its first prompt before these modules have been downloaded."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "bridge" if name == "BridgeError" else "model"
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
