"""Batches, augmentation, optimisers and the training loop."""
