"""Reading the number that a small exported function gives, from its machine code."""

import re
from typing import BinaryIO

from nativepkg.binary.exports import ExportTable
from nativepkg.binary.facts import Binary
from nativepkg.binary.image import PeImage
from nativepkg.binary.segments import Segments
from nativepkg.binary.symbols import SymbolTable

_RETURNED = {
    "x64": rb"\A.{0,12}?\xb8(.)\0\0\0\x5d?\xc3",  # mov eax, N; pop rbp; ret
    "arm64": rb"\A(?:....)?(..)\x80\x52\xc0\x03\x5f\xd6",  # mov w0, N; ret
}
_STORED = {
    "x64": rb"\xc7[\x02\x06](.)\0\0\0",  # mov [rdx or rsi], N
    "arm64": rb"(..)\x80\x52[\x20-\x3f]\0\0\xb9",  # mov wK, N; str wK, [x1]
}
_FUNCTION_BYTES = 96


def constant_of(stream: BinaryIO, binary: Binary, function: str) -> int | None:
    """The small number that an export returns, or else stores through its second argument.

    None if its code has another form.
    """
    exports, machine = binary.exports, binary.machine
    if not isinstance(exports, ExportTable | SymbolTable) or machine not in _RETURNED:
        return None
    image = PeImage(stream) if isinstance(exports, ExportTable) else Segments(stream)
    code = image.read_up_to(exports.address(function), _FUNCTION_BYTES)
    for pattern in (_RETURNED[machine], _STORED[machine]):
        if found := re.search(pattern, code, re.DOTALL):
            return int.from_bytes(found[1], "little") >> (5 if machine == "arm64" else 0)
    return None
