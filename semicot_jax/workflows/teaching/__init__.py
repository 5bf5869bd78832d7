"""The students: their labels in each round, their training, and the export."""
