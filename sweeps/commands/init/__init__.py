"""Writes a first sweep for a user's data. Start at `writing.py`."""
