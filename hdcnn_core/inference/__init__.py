"""Runs a trained model, and measures its error and cost."""
