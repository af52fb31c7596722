"""Lab 6. Generate digits of a chosen class.

Question: the decoder of lab 3 turns a code into an image. Could we make up codes, and get new digits? Only if we know
what codes look like. A variational autoencoder (Kingma and Welling, 2014) sees to that: it blurs each code with noise,
and pays a price for straying from plain normal random numbers. Tell the decoder the class as well, and the code is
left to hold just the handwriting.

Expected: `fast` recognises more than 90% of the generated digits as the class that was asked for. They are no copies:
each is about as far from the nearest training image as a real new digit is.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import mnistnn
from mnistnn import nn

SMALL = "--small" in sys.argv  # a quick and rougher run
CODE = 12  # numbers
PRICE = 2.5  # the higher, the less the code can hold, so the less it can say against the class
BATCH = 128
LENGTH = 55_000 * (1 if SMALL else 8)  # images shown


class Blur(nn.Layer):
    """From a mean and the logarithm of a deviation for each number of the code, to a random code near that mean."""

    def forward(self, x, rng=None):
        mean, log_deviation = np.split(x, 2)
        deviation = np.exp(log_deviation)
        noise = rng.standard_normal(mean.shape, mean.dtype) if rng else 0
        return mean + deviation * noise, self.derivatives(dx=lambda dy: np.vstack([dy, dy * deviation * noise]))


def gradient_of_the_price(x):
    """The price is (mean² + deviation²) / 2 - log deviation. It is least for plain normal numbers."""
    mean, log_deviation = np.split(x, 2)
    return np.vstack([mean, np.exp(2 * log_deviation) - 1])


def one_hot(labels):
    return np.eye(10, dtype=np.float32)[:, labels]


rng = np.random.default_rng(0)
data = mnistnn.load_data("mnist").train
images = data.images.reshape(-1, 784) / np.float32(255)
train = images[:55_000]

nn.check_gradients(Blur(), shape=(2 * CODE,))
encoder = nn.Sequential([nn.dense(784 + 10, 256, rng, "he"), nn.ReLU(), nn.dense(256, 2 * CODE, rng, init=0.01)])
decoder = nn.Sequential(
    [nn.dense(CODE + 10, 128, rng, "he"), nn.ReLU(), nn.dense(128, 256, rng, "he"), nn.ReLU(), nn.dense(256, 784, rng)]
)
optimizer = nn.optimizer_for(nn.Sequential([encoder, decoder]), nn.AdamW, lr=0.004)

for step, chosen in enumerate(nn.shuffled_batches(len(train), BATCH, LENGTH, rng)):
    x = nn.batch_last(train[chosen])
    classes = one_hot(data.labels[chosen])
    spread, encoder_backward = encoder.forward(np.vstack([x, classes]))
    code, blur_backward = Blur().forward(spread, rng)
    outputs, decoder_backward = decoder.forward(np.vstack([code, classes]))

    # Each pixel has a sigmoid with a cross-entropy loss. As with softmax, their gradient is output minus target.
    d_input, decoder_gradients = decoder_backward((nn.sigmoid(outputs) - x) / BATCH)
    d_spread, _ = blur_backward(d_input[:CODE])
    _, encoder_gradients = encoder_backward(d_spread + PRICE * gradient_of_the_price(spread) / BATCH, need_dx=False)
    optimizer.step(encoder_gradients | decoder_gradients, lr_factor=min(step / 50, 1 - step * BATCH / LENGTH))


def generate(labels):
    """(images, pixels), from made-up codes. Codes a little nearer to zero give neater writing."""
    codes = 0.8 * rng.standard_normal((CODE, len(labels)), np.float32)
    return nn.sigmoid(decoder(np.vstack([codes, one_hot(labels)]))).T


def distance_to_training_images(some):
    """The median of each one's distance to its nearest."""
    squares = (some**2).sum(axis=1)[:, None] - 2 * some @ train.T + (train**2).sum(axis=1)
    return np.median(np.sqrt(squares.min(axis=1).clip(0)))


wanted = np.arange(1000) % 10
generated = generate(wanted)
judge = mnistnn.train("fast", samples=20_000 if SMALL else 60_000)
print(f"recognised: {np.mean(judge.predict(generated, pixels=(0, 1)) == wanted):.4f}")
print(f"generated digits' distance: {distance_to_training_images(generated[:200]):.2f}")
print(f"real new digits' distance: {distance_to_training_images(images[55_000:55_200]):.2f}")

figure, axes = plt.subplots(figsize=(10, 5.4), layout="constrained")
axes.imshow(generated[:200].reshape(20, 10, 28, 28).transpose(1, 2, 0, 3).reshape(280, -1), cmap="gray_r")
axes.set_title("Digits that nobody wrote")
axes.set_axis_off()
figure.savefig("generate.png")

# Your turn: keep one code, and ask for each of the ten classes. Do they look like one person's writing?
