"""The one trainer: packed batches, a sharded step, checkpoints, metrics and export."""
