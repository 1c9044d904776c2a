"""The search for a sweep's layout: few wide trials, or many narrow ones."""
