"""Tests start many processes, and each would collect garbage 1,000 times to import RLlib."""

import gc

gc.set_threshold(20_000)
