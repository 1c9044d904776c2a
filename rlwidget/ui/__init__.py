"""Widgets, magics, charts and static HTML: the only part that knows IPython."""
