"""A wheel's tags, and what the Python that they name expects of an extension module."""

import fnmatch
import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from email.parser import HeaderParser
from pathlib import Path
from typing import NamedTuple

from packaging.tags import Tag, parse_tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from nativepkg.archive.entry import Entry
from nativepkg.loader.graph import Module
from nativepkg.util import platforms
from nativepkg.util.errors import NativepkgError
from nativepkg.util.text import base_name, decode, folder_of, matches

_USUAL = (3, 11)


def extension_name(path: str) -> str:
    """The name under which a file is imported."""
    return base_name(path).partition(".")[0]


class Python(NamedTuple):
    """The interpreter that a wheel is for."""

    version: tuple[int, int] = _USUAL
    abi: str | None = None
    """`cp311` or `cp313t` for one release, `abi3` for many; None if nothing says."""
    platform: str = "win-64"

    @property
    def is_windows(self) -> bool:
        return platforms.EVERY[self.platform].is_windows

    @property
    def extension(self) -> str:
        """How the file of every extension module ends."""
        return ".pyd" if self.is_windows else ".so"

    @property
    def machine(self) -> str:
        return platforms.EVERY[self.platform].markers["platform_machine"]

    @property
    def suffix(self) -> str:
        """The tag between a module's name and its file extension, with `*` if it is unknown."""
        if not (platform := platforms.EVERY[self.platform]).is_windows:
            release = self.abi[2:] if self.abi and self.abi != "abi3" else "*"
            return f"cpython-{release}-{platform.triple}-linux-gnu"
        release = self.abi.rstrip("dmu") if self.abi and self.abi != "abi3" else "*"
        return f"{release}-{platform.wheel_tag}"

    @property
    def endings(self) -> list[str]:
        """What `import` puts after a module's name, in every supported release."""
        own = [] if self.abi == "abi3" else [f".{self.suffix}"]
        if self.is_windows:
            return [f"{tag}.pyd" for tag in ("", *own)]
        return [f"{tag}.so" for tag in ("", ".abi3", *own)]

    def finds(self, path: str) -> bool:
        """Whether `import` considers a file of this name, in every supported release."""
        if not self.is_windows:
            ending = "." + base_name(path).partition(".")[2]
            others = [".pypy*.so", ".graalpy*.so", ".pyston*.so"] if self.abi is None else []
            return any(fnmatch.fnmatchcase(ending, pattern) for pattern in (*self.endings, *others))
        tag = base_name(path).lower().removesuffix(".pyd").partition(".")[2]
        return not tag or (self.abi != "abi3" and fnmatch.fnmatchcase(tag, self.suffix))

    def entry_points(self, path: str) -> list[str]:
        """The functions of which an extension must export one (PEP 489, PEP 793)."""
        name = extension_name(path)
        if name == "__init__":
            name = base_name(folder_of(path))
        if self.version < (3, 0):
            return [f"init{name}"]
        tail = f"_{name}" if name.isascii() else f"U_{name.encode('punycode').decode()}"
        is_new = self.abi is None or self.version >= (3, 15)
        hooks = ("PyInit", "PyModExport") if is_new else ("PyInit",)
        return [hook + tail.replace("-", "_") for hook in hooks]

    def lacks_entry(self, module: Module) -> bool:
        """Whether a readable binary exports none of its entry points."""
        names = self.entry_points(module.path)
        return module.binary is not None and not any(map(module.binary.exports.find, names))

    def markers(self) -> dict[str, str]:
        """The environment in which the markers of requirements are evaluated."""
        version = "{}.{}".format(*self.version)
        return {
            **platforms.EVERY[self.platform].markers,
            "platform_python_implementation": "CPython",
            "implementation_name": "cpython",
            "implementation_version": f"{version}.0",
            "python_version": version,
            "python_full_version": f"{version}.0",
            "extra": "",
        }


class WheelTags(NamedTuple):
    """The three tags of a wheel. Each may be several, joined by dots."""

    python: str = ""
    abi: str = ""
    platform: str = ""

    def interpreter(self, platform: str) -> Python:
        """The oldest Python that installs the wheel."""
        found = re.findall(r"[a-z]+(\d)(\d+)", self.python)
        oldest = min(((int(major), int(minor)) for major, minor in found), default=_USUAL)
        if re.fullmatch(r"cp\d+[a-z]*", self.abi):
            return Python(oldest, self.abi, platform)
        return Python(max(oldest, _USUAL), "abi3" if self.abi == "abi3" else None, platform)


def tags_in_name(path: Path) -> WheelTags | None:
    """The tags in a wheel's file name. None if pip would not take it for a wheel's."""
    try:
        return _joined(parse_wheel_filename(path.name)[3])
    except InvalidWheelFilename:
        return None


def required_tags(wheel: Path) -> WheelTags:
    """The tags in a wheel's file name. Anything but a wheel is refused."""
    if not wheel.is_file() or (tags := tags_in_name(wheel)) is None:
        raise NativepkgError(
            f"`{wheel}` is not a wheel", "name a file like `demo-1.0-cp312-cp312-win_amd64.whl`"
        )
    return tags


def wheel_tags(path: Path, entries: Mapping[str, Entry], platform_pattern: str) -> WheelTags:
    """The tags in the file name, or else those in the `WHEEL` file whose platform matches.

    A folder of several packages is for the Python that most of them were built for.
    """
    if tags := tags_in_name(path):
        return tags
    files = [entry for name, entry in entries.items() if matches(name, ["*.dist-info/WHEEL"])]
    each = [_listed_tags(file, platform_pattern) for file in files]
    if len(each) == 1:
        return each[0]
    exact = Counter(one[:2] for one in each if re.fullmatch(r"cp\d+[a-z]*", one.abi))
    return WheelTags(*max(sorted(exact), key=exact.__getitem__, default=()))


def _listed_tags(file: Entry, platform_pattern: str) -> WheelTags:
    text = decode(next(file.chunks(), b""), "replace")
    listed: set[Tag] = set()
    for line in HeaderParser().parsestr(text).get_all("Tag", ()):
        with suppress(ValueError):
            listed |= parse_tag(line.strip())
    return _joined([tag for tag in listed if matches(tag.platform, [platform_pattern])])


def _joined(tags: Collection[Tag]) -> WheelTags:
    columns = zip(*((tag.interpreter, tag.abi, tag.platform) for tag in tags), strict=True)
    return WheelTags(*(".".join(sorted(set(column))) for column in columns))
