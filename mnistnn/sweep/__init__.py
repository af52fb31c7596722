"""Trains every combination of some settings, and says which differences between them are more than luck."""
