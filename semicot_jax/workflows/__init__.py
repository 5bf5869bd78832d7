"""What a config can run. The only place that joins the parts."""
