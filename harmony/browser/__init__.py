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
    """Import a name at its first use: the page's first prompt comes before these modules do."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "bridge" if name == "BridgeError" else "model"
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
