"""Files that end up under a binary's name, on any system."""


def what_it_is(head: bytes) -> str | None:
    """Words that continue the sentence "the file ...", if its first bytes give it away."""
    text = head.lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    if not head:
        return "is empty"
    if text.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the binary"
    if text.startswith((b"<!doctype", b"<html", b"<?xml", b"<head", b"<!--")):
        return "is a web page, not a binary"
    return "is a zip archive, not a binary" if head.startswith(b"PK\3\4") else None
