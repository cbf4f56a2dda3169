"""Distant supervision: labelling texts with the facts of a table."""
