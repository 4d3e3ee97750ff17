"""Starting a program on a clean system, and watching what it loads."""
