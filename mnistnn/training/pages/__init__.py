"""Training the two networks that read pages. `make model` runs it."""
