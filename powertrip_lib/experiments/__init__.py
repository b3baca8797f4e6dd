"""Sweeps, the run store and statistics."""
