"""Absolute paths that lead into a bundle wherever it lies, through folders that are held open."""

import os

_NUMBERS = (7, 8, 6, 5)
"""A POSIX shell can open 3 to 9. Callers tend to use 3 and 4 for pipes, and 9 for a lock."""
_LAST_RESORT = 9
"""Only for the top, so that every path that is long enough has a way in."""
_FOLDERS = (b"/proc/self/fd", b"/dev/fd")


class Descriptors:
    """Hands out the file descriptors that a launcher opens."""

    def __init__(self) -> None:
        self.folders: dict[int, str] = {}
        """The bundle's folder that each number stands for. The top is the empty string."""

    def spell(self, folder: str, length: int | None) -> bytes | None:
        """A path of exactly `length` bytes for a folder of the bundle, if there can be one."""
        for opened in dict.fromkeys(["", folder]):
            known = (n for n, other in self.folders.items() if other == opened)
            free = (n for n in _NUMBERS if n not in self.folders)
            number = next(known, None) or next(free, None if opened else _LAST_RESORT)
            below = os.fsencode(f"/{folder.removeprefix(opened)}".rstrip("/"))
            for start in _FOLDERS if number else ():
                spare = 0 if length is None else length - len(b"%b/0%b" % (start, below))
                if number and spare >= 0:
                    self.folders[number] = opened
                    return _padded(start, number, spare) + below
        return None


def _padded(start: bytes, number: int, spare: int) -> bytes:
    """The path of a descriptor, made longer by `spare` bytes.

    In some search paths `//` means every folder below, and among the descriptors that never ends.
    So an odd byte becomes a slash behind the number, as if the prefix had been given with one.
    """
    return b"%b%b/%d%b" % (start, b"/." * (spare // 2), number, b"/" * (spare % 2))
