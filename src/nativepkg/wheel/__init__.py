"""Repairing a wheel so that it imports on a clean machine, and building one that does."""
