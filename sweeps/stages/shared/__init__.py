"""What several built-in stages have in common: running a net, scoring it, and estimating its cost."""
