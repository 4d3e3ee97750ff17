"""The finding codes. They are here because a recipe's `allow` names them."""

from enum import StrEnum


class Code(StrEnum):
    """What a finding is about. A report lists findings of one severity in this order."""

    MISSING_LIBRARY = "missing-library"
    MISSING_SYMBOL = "missing-symbol"
    WRONG_MACHINE = "wrong-machine"
    DAMAGED_BINARY = "damaged-binary"
    CHANGED_FILE = "changed-file"
    OLD_RUNTIME = "old-runtime"
    DEBUG_RUNTIME = "debug-runtime"
    MIXED_RUNTIME = "mixed-runtime"
    DUPLICATE_RUNTIME = "duplicate-runtime"
    MIXED_FAMILY = "mixed-family"
    UNLINKED_LIBRARY = "unlinked-library"
    UNSUPPORTED_GPU = "unsupported-gpu"
    BUNDLED_SYSTEM = "bundled-system"
    NOT_REDISTRIBUTABLE = "not-redistributable"
    UNKNOWN_LICENCE = "unknown-licence"
    OPTIONAL_FEATURE = "optional-feature"
    BAD_PATH = "bad-path"
    BAKED_PATH = "baked-path"
    LARGE_IMAGE = "large-image"
    OUTSIDE_LIBRARY = "outside-library"
    OUTSIDE_FILE = "outside-file"
    EXIT_STATUS = "exit-status"
    TIMEOUT = "timeout"
    EXITED_EARLY = "exited-early"
    MESSAGE_BOX = "message-box"
    UNEXPECTED_OUTPUT = "unexpected-output"


RUN_CODES = (
    Code.OUTSIDE_LIBRARY,
    Code.OUTSIDE_FILE,
    Code.EXIT_STATUS,
    Code.TIMEOUT,
    Code.EXITED_EARLY,
    Code.MESSAGE_BOX,
    Code.UNEXPECTED_OUTPUT,
)
"""Those that only a run reports: that of `nativepkg test`, or the proof of `bundle --learn`."""
CODES = tuple(code for code in Code if code not in RUN_CODES)
"""Those that `nativepkg check` reports."""
