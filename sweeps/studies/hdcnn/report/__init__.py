"""The report of an HD-CNN sweep, and the comparison of several."""
