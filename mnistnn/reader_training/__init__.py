"""Generates pages of handwriting, and trains the two networks that read pages on them. Only `make model` uses it."""
