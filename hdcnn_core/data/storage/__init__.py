"""Lists, reads and hashes files on disk, on S3 and inside archives."""
