"""Presents a run's results as text, tables, charts and `report.html`."""
