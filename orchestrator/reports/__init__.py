"""A comparison as a terminal table, as Markdown and as one HTML file."""
