"""What to run and what it showed: sweep files, stages, search, records and tracking."""
