"""Tests start many processes, so each should start quickly."""

import gc
import sys

# Or each would collect garbage 1,000 times to import RLlib.
gc.set_threshold(20_000)
# Jupyter installs this, and jsonschema would spend 1.5 s on importing it. It does without.
sys.modules["rfc3987_syntax"] = None
