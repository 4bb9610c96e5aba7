"""What a sweep would build, and what that would take. `planner.py` is the way in."""
