"""`square(1, 2, 3, 4)` gives `(7.0, 10.0, 15.0, 22.0)`."""

from square._core import square

__all__ = ["square"]
