"""Model selection: compares a sweep's models on validation, and recommends one. Start at `standings.py`."""
