"""Distributions, from which each sample draws its own value of a step's number."""

from collections.abc import Iterable
from dataclasses import dataclass

from ._arguments import listed


@dataclass(frozen=True)
class Distribution:
    """Stands in place of a step's number. `uniform` and its like make one."""

    name: str
    numbers: tuple[float, ...]

    def __repr__(self) -> str:
        arguments = [list(self.numbers)] if self.name == "choice" else self.numbers
        return f"{self.name}({', '.join(map(str, arguments))})"


def uniform(low: float, high: float) -> Distribution:
    """A uniform draw. For a whole number, both ends are included."""
    return Distribution("uniform", (low, high))


def log_uniform(low: float, high: float) -> Distribution:
    """A draw whose logarithm is uniform."""
    return Distribution("log_uniform", (low, high))


def around_one(low: float, high: float) -> Distribution:
    """A draw that is as often below 1 as above it, and uniform on each side."""
    return Distribution("around_one", (low, high))


def normal(mean: float, std: float) -> Distribution:
    """A normal draw, cut off at three deviations."""
    return Distribution("normal", (mean, std))


def choice(values: Iterable[float]) -> Distribution:
    """One of the `values`, each as likely as the others."""
    return Distribution("choice", tuple(listed("values", values)))
