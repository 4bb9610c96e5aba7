"""The sweep file: settings, search space, recipes and validation."""
