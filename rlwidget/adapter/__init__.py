"""The non-public API of Ray and RLlib, and every difference between their versions."""
