"""A recipe and a load graph to the files to ship, each with its origin and its reason."""
