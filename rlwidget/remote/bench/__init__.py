"""Short real runs of the candidates of a search."""
