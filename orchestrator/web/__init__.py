"""`sweep serve`: a store over HTTP, as pages, JSON and files. It only reads."""
