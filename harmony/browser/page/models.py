"""The page's model in the browser: looked at first, so that the user can be asked, then loaded."""

from __future__ import annotations

from typing import Literal, TypedDict, cast

from harmony.browser.bridge import BridgeError
from harmony.browser.model import BrowserModel, PlannedModel
from harmony.browser.page.session import Call, StreamingCall, method

Device = Literal["webgpu", "wasm"]


class InspectedModel(TypedDict):
    """As `ModelPlan`. Sizes are in bytes."""

    name: str
    device: Device
    dtype: str
    harmony: bool
    size: int
    download_size: int | None
    obstacle: str | None


class _ChosenModel:
    planned: PlannedModel | None = None
    loaded: BrowserModel | None = None


@method
async def inspect(call: Call, name: str, site: str) -> InspectedModel:
    """Choose a model in the place of the last, and tell what loading it would take."""
    unload(call)
    planned = await PlannedModel.open(name, files=call.files, site=site)
    call.session.state(_ChosenModel).planned = planned
    plan = planned.plan
    return {
        "name": plan.name,
        "device": cast(Device, plan.device),
        "dtype": plan.dtype,
        "harmony": plan.harmony,
        "size": plan.size,
        "download_size": plan.download_size,
        "obstacle": plan.obstacle,
    }


@method
async def load(call: StreamingCall[int]) -> None:
    """Load the chosen model. Each event is how many bytes have been downloaded."""
    chosen = call.session.state(_ChosenModel)
    if chosen.planned is None:
        raise BridgeError("No model has been chosen. Press Run again.")
    encoding = call.session.encoding
    chosen.loaded = await chosen.planned.load(encoding, lambda done, _total: call.emit(done))


@method
def unload(call: Call) -> None:
    chosen = call.session.state(_ChosenModel)
    if chosen.planned:
        chosen.planned.close()
    chosen.planned = None
    chosen.loaded = None


def loaded_model(call: Call) -> BrowserModel:
    model = call.session.state(_ChosenModel).loaded
    if model is None:
        raise BridgeError("No model is loaded. Press Run again.")
    return model
