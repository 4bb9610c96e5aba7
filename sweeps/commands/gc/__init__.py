"""Frees what no sweep refers to. `collector.py` is the way in."""
