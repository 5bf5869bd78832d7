"""The parts that `presets.py` names, but for the losses, which are in `training/`."""
