"""Frees what no sweep refers to. Start at `collector.py`."""
