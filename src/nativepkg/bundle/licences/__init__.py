"""The package and the licence of each shipped file."""
