"""What people look at: marks, plots, the report and the drawing page."""
