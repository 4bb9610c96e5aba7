"""The work behind the commands that need no Ray."""
