"""A module per command. This is the only package that prints or exits."""
