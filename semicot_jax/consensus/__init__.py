"""Decides from a question's chains whether to accept it: clusters, entropy, gate and threshold."""
