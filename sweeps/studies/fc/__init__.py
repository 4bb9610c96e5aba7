"""The FC study. Start at `study.py`."""
