"""Exact spans and iterations, taken inside the processes that train."""
