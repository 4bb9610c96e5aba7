"""Stages, studies, metrics and samplers as interfaces, and the store. It knows no particular one."""
