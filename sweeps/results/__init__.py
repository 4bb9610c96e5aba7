"""Trial records, and the rankings and tables that are derived from them."""
