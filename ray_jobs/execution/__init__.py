"""Runs trials on Ray Tune, and stages on Ray Train workers."""
