"""Mirrors the trial records into MLflow."""
