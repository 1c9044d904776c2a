"""Measure, predict, choose."""
