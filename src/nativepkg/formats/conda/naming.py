"""Names, versions, build strings and bounds as conda spells them."""

import re

from nativepkg.util.errors import NativepkgError
from nativepkg.util.text import dotted, numbers

_LONGEST = 64


def package_name(name: str) -> str:
    """A name as conda allows it."""
    spelled = re.sub(r"[ ()+!_.-]{2,}|[ ()+!]", "-", name.lower()).strip("-")
    if len(spelled) > _LONGEST or not re.fullmatch(r"[a-z0-9_][a-z0-9_.-]*", spelled):
        raise NativepkgError(
            f"`{name}` cannot be the name of a conda package",
            f"pass `--name` with up to {_LONGEST} of a-z, 0-9, `-`, `_` and `.`",
        )
    return spelled


def package_version(version: str) -> str:
    """A version as conda allows it."""
    spelled = re.sub(r"[ ()-]+", "_", version.lower()).rstrip("_")
    parts = r"[a-z0-9]+([._][a-z0-9]+)*"
    if (
        len(spelled) > _LONGEST
        or not re.fullmatch(rf"(\d+!)?{parts}(\+{parts})?", spelled)
        or any(int(number) >= 2**31 for number in re.findall(r"\d+", spelled))
    ):
        raise NativepkgError(
            f"`{version}` cannot be the version of a conda package",
            "pass `--version` with one such as 1.2.3 or 1.2.3rc1",
        )
    return spelled


def flavour(cuda: str | None, uses_driver: bool, config: str) -> str:
    """The start of the build string, by which users ask for a variant: `myapp=*=cuda126_*`."""
    device = "cuda" + "".join((cuda or "").split(".")[:2]) if cuda or uses_driver else "cpu"
    return device + ("_debug" if config == "debug" else "")


def spec_name(spec: str) -> str:
    """The package that a match spec names."""
    return re.split(r"[\s=<>!~[]", spec.strip().rpartition("::")[2])[0]


def match_spec(name: str, rest: str) -> str:
    """A match spec with a space after the name, as a package's `depends` has it."""
    from rattler import MatchSpec

    spec = MatchSpec(name + rest)
    return " ".join(filter(None, [name, spec.version or (spec.build and "*"), spec.build]))


def bounds(version: str, pin: str) -> str:
    """From a release up to the first that `pin` rules out, and that one's pre-releases."""
    length = pin.count("x")
    if not numbers(version) or "!" in version:
        return f"=={version}"
    *same, last = (*numbers(version), 0, 0)[:length]
    return f">={version},<{dotted((*same, last + 1))}.0a0"
