"""What the built-in stages use to estimate their time and size."""
