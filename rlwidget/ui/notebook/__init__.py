"""Widgets, magics and hosts: the only part that knows IPython."""
