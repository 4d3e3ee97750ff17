from setuptools import Extension

from nativepkg.setuptools import setup

setup(ext_modules=[Extension("square._core", ["src/core.cpp"])])
