"""From a recipe to a network, the model that holds it, and its weights file."""
