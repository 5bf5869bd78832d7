"""What each value of `workflow` runs. These modules hold only the order of the steps."""
