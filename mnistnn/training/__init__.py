"""From a recipe and data to a trained model.

Start with `loop`. `plan` picks the images and builds the model, and `run` keeps the record.
"""
