"""Gets a model's chains for questions, sampling only those that the cache lacks."""
