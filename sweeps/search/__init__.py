"""Samplers and early stopping."""
