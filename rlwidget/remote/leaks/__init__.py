"""Finds what holds the memory of a worker that grows, and the line that adds to it."""
