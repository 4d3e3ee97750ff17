"""Bytes to facts: what a binary imports, exports and holds. Nothing here loads or runs one."""
