"""The book's rule in float32, compiled with `jit` and `lax.scan`."""

import json
import os
import time

import jax
import jax.numpy as jnp
import numpy as np

import mnistnn


def forward(W, V, image):
    x = jnp.append(image / 255 * 0.99 + 0.01, 1)
    h = jax.nn.sigmoid(W @ x)
    return x, h, jax.nn.sigmoid(V @ jnp.append(h, 1))


def step(weights, sample):
    (W, V), (image, label) = weights, sample
    x, h, y = forward(W, V, image)
    e = jax.nn.one_hot(label, 10) * 0.98 + 0.01 - y
    b = (e @ V)[:-1]
    return (W + jnp.outer(0.1 * b * h * (1 - h), x), V + jnp.outer(0.1 * e * y * (1 - y), jnp.append(h, 1))), None


# Its best form: given two cores, XLA passes these tiny steps between threads and often takes twice as long.
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
data = mnistnn.load_data("mnist")
rng = np.random.default_rng(0)
weights = jnp.array(rng.normal(0, 784**-0.5, (200, 785))), jnp.array(rng.normal(0, 200**-0.5, (10, 201)))
samples = jnp.array(data.train.images.reshape(-1, 784)), jnp.array(data.train.labels)
epoch = jax.jit(lambda weights, samples: jax.lax.scan(step, weights, samples)[0])

began = time.perf_counter()
for _ in range(5):
    weights = epoch(weights, samples)
jax.block_until_ready(weights)
seconds = time.perf_counter() - began

answer = jax.jit(jax.vmap(lambda image: forward(*weights, image)[2].argmax()))
answers = np.asarray(answer(data.test.images.reshape(-1, 784)))
print(json.dumps({"seconds": seconds, "performance": (answers == data.test.labels).mean()}))
