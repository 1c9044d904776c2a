"""A run in words, for scripts, summaries and terminals."""
