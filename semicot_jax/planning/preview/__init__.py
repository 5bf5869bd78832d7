"""Works out a job's prompts and budget from its data and its models' tokenizers alone."""
