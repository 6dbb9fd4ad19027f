"""Comparisons and histories, for a terminal, as Markdown and as HTML."""
