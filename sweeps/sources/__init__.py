"""The data and backbone stages, which run in the driver before any trial."""
