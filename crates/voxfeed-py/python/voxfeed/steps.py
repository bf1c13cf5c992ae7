"""A class for each step of a `Pipeline`, such as `GaussianBlur(sigma=uniform(0.5, 1.0), p=0.2)`.

The classes are made from the catalogue that `voxfeed ops` prints.
"""

from . import _catalogue

_classes = _catalogue.classes()
globals().update(_classes)
__all__ = list(_classes)
