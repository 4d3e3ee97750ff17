"""What can stand in place of a program: a host's application, a package or a conda recipe."""
