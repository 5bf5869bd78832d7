"""The trainer that all methods share: batches, the step, checkpoints, metrics and export."""
