"""What `rlwidget run` puts into the script's own process."""
