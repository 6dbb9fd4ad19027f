"""Runs on disk: the journal, the merged dataset, and exports."""
