"""How well a model does on labelled images, and whether one model is really better than another."""
