"""Findings before a run. A planned outcome goes in."""
