"""What needs no kernel: HTML pages and summaries, Altair charts, and the built front end."""
