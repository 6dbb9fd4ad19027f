"""The template and the trial. They need only the standard library and torch."""
