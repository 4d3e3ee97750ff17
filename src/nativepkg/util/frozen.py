"""Frozen dataclasses that are quick to define.

`dataclass(frozen=True)` compiles six methods for each class, which would be a sixth of the time of
a `check`. These classes share one set of methods, and work with all of `dataclasses` as usual.
"""

from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(*, kw_only: bool = False, eq: bool = True) -> Callable[[type[T]], type[T]]:
    """Stands for `dataclass(frozen=True, ...)`, without `__post_init__` and `init=False` fields."""

    def define(cls: Any) -> Any:
        every = fields(dataclass(cls, init=False, repr=False, eq=False, kw_only=kw_only))
        names, positional = {f.name for f in every}, cls.__match_args__
        defaults = {f.name: f.default for f in every if f.default is not MISSING}
        factories = {f.name: f.default_factory for f in every if f.default_factory is not MISSING}
        compared = attrgetter(*(f.name for f in every if f.compare))

        def init(self: Any, /, *arguments: Any, **keywords: Any) -> None:
            given = dict(zip(positional, arguments, strict=False), **keywords)
            values = vars(self)
            values |= defaults | given
            for name, make in factories.items():
                values[name] = given[name] if name in given else make()
            if values.keys() != names or len(given) != len(arguments) + len(keywords):
                raise TypeError(f"{cls.__name__} takes each of {sorted(names)} once")

        def equals(self: Any, other: Any) -> Any:
            is_alike = type(other) is type(self)
            return compared(self) == compared(other) if is_alike else NotImplemented

        cls.__init__, cls.__repr__, cls.__setattr__, cls.__delattr__ = init, _repr, _refuse, _refuse
        if eq:
            cls.__eq__, cls.__hash__ = equals, lambda self: hash(compared(self))
        return cls

    return define


def _repr(self: Any) -> str:
    shown = (f"{f.name}={getattr(self, f.name)!r}" for f in fields(self) if f.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _refuse(self: Any, name: str, *value: object) -> None:
    raise FrozenInstanceError(f"cannot change `{name}`")
