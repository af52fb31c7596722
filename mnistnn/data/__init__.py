"""From files to labelled images: a reader for each format. `sources` chooses among them."""
