"""Recording -> breakdown: a tree that accounts for each second of a trial. It changes nothing."""
