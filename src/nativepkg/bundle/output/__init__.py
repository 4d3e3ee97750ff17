"""Signing a bundle's files and writing its outputs, without losing a file of the user's."""
