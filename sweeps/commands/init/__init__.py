"""A first sweep for a user's data. `writing.py` is the way in."""
