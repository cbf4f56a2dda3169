"""Counting and scores."""
