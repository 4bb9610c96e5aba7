"""Product quantisation and int8 storage of fine components."""
