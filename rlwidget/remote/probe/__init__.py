"""The load of one node's processes and GPUs."""
