"""The poller: Ray -> recording."""
