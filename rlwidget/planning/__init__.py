"""Config -> bundles -> placement on nodes. Starts nothing."""
