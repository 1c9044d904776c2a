"""Runs as text, for a terminal and a job's log. Nothing here imports Ray or pandas."""
