"""One file for each kind of broken run."""
