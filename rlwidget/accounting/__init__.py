"""Recording -> breakdown: a tree that accounts for every second of a trial. It changes nothing."""
