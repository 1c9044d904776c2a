"""Recording -> breakdown: a tree that accounts forevery second of a trial. It changes nothing."""
