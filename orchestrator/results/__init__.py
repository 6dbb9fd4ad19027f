"""Reads stored runs as users ask for them: by trial, by case, filtered or compared."""
