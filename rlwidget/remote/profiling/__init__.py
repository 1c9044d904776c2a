"""Samples the stacks of the threads that a tracer has seen at work."""
