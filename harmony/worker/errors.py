"""What can go wrong in the worker, beyond bad input."""

from collections.abc import Collection, Mapping, Sequence

from harmony.errors import HarmonyError

_NAMES_SHOWN = 8


class ModelError(HarmonyError):
    """A model cannot be found, fetched, fitted on this machine or loaded."""


def check_shapes(
    model: str, expected: Mapping[str, Sequence[int]], found: Mapping[str, Sequence[int]]
) -> None:
    """Refuse weights whose names and shapes are not exactly those that the model expects."""
    check_weights(
        model,
        missing=expected.keys() - found.keys(),
        surplus=found.keys() - expected.keys(),
        misshapen=[
            (name, found[name], shape)
            for name, shape in expected.items()
            if name in found and tuple(found[name]) != tuple(shape)
        ],
    )


def check_weights(
    model: str,
    *,
    missing: Collection[str],
    surplus: Collection[str],
    misshapen: Collection[tuple[str, Sequence[int], Sequence[int]]],
) -> None:
    """`misshapen` holds a name, the shape found and the shape expected."""
    faults = {
        "missing": missing,
        "surplus": surplus,
        "misshapen": [f"{name} is {list(was)}, not {list(due)}" for name, was, due in misshapen],
    }
    lines = [f"  {kind}: {_some(sorted(names))}" for kind, names in faults.items() if names]
    if lines:
        raise ModelError("\n".join([f"The weights of {model} do not fit its config.json.", *lines]))


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _NAMES_SHOWN
    return "; ".join(names[:_NAMES_SHOWN]) + (f"; and {rest} more" if rest > 0 else "")
