"""One small rule per finding. Pure: a placement or a recording goes in."""
