"""The mathematics: arrays in, arrays out. No files, no printing, nothing but NumPy.

Read in this order: `layers`, `sequential`, `losses`, `optimizers`, `convolution`, `pooling`, `batchnorm`, `book`.
`winograd` only makes some convolutions faster.

The batch is always the last axis. Vectors are (features, batch), so that a dense layer is the
textbook's `W @ x`. Maps are (height, channels, width, batch); `convolution` says why.
"""
