"""From a picture to the small images that a network reads. `docs/handwriting.md` follows the steps."""
