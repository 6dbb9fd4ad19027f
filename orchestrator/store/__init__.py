"""Stores runs: their records, journals and datasets. `backends` reads and writes the files."""
