"""Build an extension against libraries that have recipes, and get a wheel that imports.

Public interface. In `setup.py`, write `from nativepkg.setuptools import setup`, and name the
libraries in the `[tool.nativepkg]` table of `pyproject.toml`.
"""

from typing import Any

__all__ = ["setup"]


def setup(**arguments: Any) -> Any:
    """`setuptools.setup`, where `build_ext` knows the libraries and `bdist_wheel` repairs."""
    import setuptools

    from nativepkg.cli.setup_commands import extended

    arguments["distclass"] = extended(arguments.get("distclass", setuptools.Distribution))
    return setuptools.setup(**arguments)
