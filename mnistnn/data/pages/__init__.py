"""Generated writing, from which the networks that read pages learn."""
