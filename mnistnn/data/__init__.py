"""From files to labelled images. `sources.load_data` is the way in."""
