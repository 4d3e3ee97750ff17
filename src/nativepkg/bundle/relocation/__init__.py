"""Making paths and variables that lead into the developer's environments lead into the bundle."""
