"""Simulated rooms, arrays and sounds."""
