"""Connects to Ray, and checks and sizes the cluster."""
