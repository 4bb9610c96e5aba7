"""One `Source` for each data format."""
