"""The decoder, its Hugging Face weights and its tokenizer."""
