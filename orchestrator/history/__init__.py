"""A sweep's results over time, and the changes in them."""
