"""Editing and measuring a plan, without a widget."""
