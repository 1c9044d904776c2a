"""Findings during a run. A recording goes in."""
