"""Folders, zips, wheels, tars and conda packages behind one reading interface."""
