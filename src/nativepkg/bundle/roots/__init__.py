"""The files that a recipe names itself, and what its wildcards leave out."""
