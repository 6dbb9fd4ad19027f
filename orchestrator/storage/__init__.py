"""Where a store's files are: in a folder, on S3, or behind `sweep serve`."""
