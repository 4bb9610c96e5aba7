"""One run of a sweep: its trials, its finalists and its progress."""
