import pickle
from dataclasses import FrozenInstanceError, asdict, dataclass, field, replace

import pytest

from nativepkg.util.frozen import frozen


def declare(decorator):
    @decorator
    class Sample:
        name: str
        size: int = 1
        tags: list = field(default_factory=list, compare=False)
        secret: str = field(default="", repr=False, kw_only=True)

    return Sample


OURS, PYTHONS = declare(frozen()), declare(dataclass(frozen=True))


@frozen(kw_only=True)
class Base:
    name: str


@frozen(kw_only=True, eq=False)
class Derived(Base):
    size: int = 0


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [(["a"], {}), (["a", 2, ["x"]], {"secret": "s"}), ([], {"size": 3, "name": "b"})],
)
def test_it_behaves_as_a_frozen_dataclass(arguments, keywords):
    ours, pythons = OURS(*arguments, **keywords), PYTHONS(*arguments, **keywords)

    assert (repr(ours), hash(ours), asdict(ours)) == (repr(pythons), hash(pythons), asdict(pythons))
    assert ours == replace(ours, tags=["other"]) != replace(ours, size=9)
    assert ours != pythons
    with pytest.raises(FrozenInstanceError):
        ours.name = "c"
    with pytest.raises(FrozenInstanceError):
        del ours.name


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [([], {}), (["a"], {"name": "b"}), (["a", 1, [], "s"], {}), (["a"], {"colour": 1})],
)
@pytest.mark.parametrize("cls", [OURS, PYTHONS])
def test_wrong_arguments_are_refused(cls, arguments, keywords):
    with pytest.raises(TypeError):
        cls(*arguments, **keywords)


def test_each_object_has_its_own_default():
    assert OURS("a").tags is not OURS("a").tags


def test_a_subclass_has_all_fields_and_survives_pickling():
    assert asdict(pickle.loads(pickle.dumps(Derived(name="a", size=2)))) == {"name": "a", "size": 2}
