"""From files to labelled images: a reader for each format. `mnistnn.sources` chooses among them."""
