"""Reads and writes a store's files: in a folder, on S3, or through `sweep serve`."""
