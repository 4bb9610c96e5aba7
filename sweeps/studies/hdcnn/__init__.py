"""The HD-CNN study. Start at `study.py` and `pipeline.py`."""
