"""`bundle --learn`: shipping what a watched run used."""
