"""What all steps have in common."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from . import _native
from ._arguments import instance, listed
from ._distributions import Distribution

Number: TypeAlias = float | Distribution
Names: TypeAlias = str | Sequence[str]


class Step:
    """A transform in a `Pipeline`. `voxfeed.steps` has a class for each.

    A number may be a distribution, such as `voxfeed.uniform(0.5, 1.0)`. A list or a tuple is never a
    range: it has a value for each axis or channel. Every step takes these keywords:

    Args:
        p: The chance that the step fires for a sample.
        on: The names of the arrays that it acts on. The default is all whose role suits it.
        into: Names for its results. The arrays that it acts on then stay as they are.
        per_channel: Whether each channel draws the step's numbers for itself.
        p_per_channel: The chance that it fires for each channel, once it fires for the sample.
    """

    op: ClassVar[str]
    """The step's name in recipes."""

    def _configure(self, arguments: Mapping[str, Any]) -> None:
        self._arguments = {name: value for name, value in arguments.items() if value is not None}
        # A bad parameter is an error at the line that gives it.
        try:
            self._native()
        except ValueError as error:
            reason = str(error).replace("{ uniform = [low, high] }", "voxfeed.uniform(low, high)")
            raise ValueError(reason) from None

    def _table(self) -> dict[str, Any]:
        """The step as a recipe has it. A parameter such as `from_` lacks the underscore there."""
        parameters = {name.rstrip("_"): plain(value) for name, value in self._arguments.items()}
        return {"op": self.op, **parameters}

    def _native(self) -> _native.Step:
        return _native.Step(self._table())

    def __repr__(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in self._arguments.items())
        return f"{type(self).__name__}({', '.join(arguments)})"


def plain(value: Any) -> Any:
    if isinstance(value, Distribution):
        return {value.name: plain(value.numbers)}
    if isinstance(value, Step):
        return value._table()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [plain(entry) for entry in value] if isinstance(value, list | tuple) else value


class OneOf(Step):
    """Fires one of several steps for each sample. The chosen step's own `p` then still counts.

    Args:
        of: The steps.
        weights: A number for each step, whose chance is its share of them all. By default all are 1.
    """

    op = "one_of"

    def __init__(
        self,
        of: Iterable[Step],
        weights: Iterable[Number] | None = None,
        *,
        p: Number = 1.0,
        on: Names | None = None,
        into: Names | None = None,
    ) -> None:
        steps = [instance("each of the steps", step, Step) for step in listed("of", of)]
        shares = [1.0] * len(steps) if weights is None else listed("weights", weights)
        if len(shares) != len(steps):
            raise ValueError(f"one_of has {len(steps)} steps, but {len(shares)} weights")
        self._configure({"of": steps, "weights": shares, "p": p, "on": on, "into": into})

    def _table(self) -> dict[str, Any]:
        table = super()._table()
        for step, weight in zip(table["of"], table.pop("weights")):
            step["weight"] = weight
        return table
