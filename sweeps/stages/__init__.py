"""The built-in stages, one per file.

Trial drivers and the coordinator import them too, and must start quickly. So a stage imports torch only
inside `build` and `estimate`.
"""
