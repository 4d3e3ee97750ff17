"""Recognising a private key by its content."""

import re

from nativepkg.archive.entry import Entry

_READ = 1 << 20
# A body must follow the heading, which manuals and parsers merely mention. JSON escapes its lines.
_AS_TEXT = (
    rb"---- ?BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
    rb"(?:(?:[ \t]*+(?:[\r\n]|\\[rn]))++[ \t]*+[A-Za-z0-9+/]| ?[A-Za-z0-9+/]{40})"
    rb"|PuTTY-User-Key-File-\d: |AGE-SECRET-KEY-1[0-9A-Z]{58}"
)
_SEQUENCE = rb"\x30(?:[\x00-\x80]|\x81.|\x82..|\x83...)"
_PKCS = rb"\x2a\x86\x48\x86\xf7\x0d\x01"
_AS_BYTES = b"|".join(
    (
        _SEQUENCE + rb"\x02\x01[\x00\x01]" + _SEQUENCE + rb"\x06",  # PKCS #8
        _SEQUENCE * 2 + rb"\x06[\x09\x0a]" + _PKCS + rb"[\x05\x0c]",  # the same, encrypted
        _SEQUENCE + rb"\x02\x01\x00\x02[\x41\x81\x82]",  # RSA and DSA
        _SEQUENCE + rb"\x02\x01\x01\x04[\x20\x30\x42]",  # elliptic curves
        # PKCS #12 and Java's key stores, unless they hold certificates alone
        _SEQUENCE + rb"\x02\x01\x03\x30.*?" + _PKCS + rb"\x0c\x0a\x01[\x01\x02]",
        rb"\xfe\xed\xfe\xed.*?\x2b\x06\x01\x04\x01\x2a\x02\x11\x01\x01",
        rb"\x1e\xf1\xb5\xb0\0\0\0\0",  # Microsoft's .pvk
        rb"\x07\x02\0\0....RSA2",  # and .snk
    )
)


def holds_private_key(entry: Entry) -> bool:
    """Whether a file holds a private key.

    Only text is searched throughout: TLS libraries carry keys for their self-tests.
    """
    with entry.open() as stream:
        data = stream.read(_READ)
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        data = data.replace(b"\0", b"")
    return bool(
        re.match(_AS_BYTES, data, re.DOTALL) or (b"\0" not in data and re.search(_AS_TEXT, data))
    )
