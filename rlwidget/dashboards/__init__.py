"""Sinks that pass a run on: to TensorBoard, and to the user's own functions."""
