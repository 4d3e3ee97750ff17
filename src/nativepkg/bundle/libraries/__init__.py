"""Finding and fetching the libraries that the loader model asks for."""
