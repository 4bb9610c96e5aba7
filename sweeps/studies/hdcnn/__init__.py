"""The HD-CNN study."""
