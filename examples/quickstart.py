"""
Quickstart
==========

This page goes from raw scores to a trained classifier and a gradient, using only the
order of each row. It needs ``pip install ".[examples]"``.
"""

# %%
# From scores to ranks
# --------------------
# A row is a sample, and its columns are the items to be ordered. Here a sample is an
# image of a digit, and the items are its 64 pixels. Each image gets a copy with another
# brightness and contrast. The values change, but their ranks do not.

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.svm import SVC

import jaxperm

x, y = load_digits(return_X_y=True)
x, y = x[y < 5][:400], y[y < 5][:400]
faded = 8 + np.sqrt(x)

_, axes = pyplot.subplots(1, 4, figsize=(8, 2.3), layout="constrained")
pictures = {
    "scores": (x[3], 16),
    "their ranks": (jaxperm.rank(x[3]), 63),
    "faded scores": (faded[3], 16),
    "the same ranks": (jaxperm.rank(faded[3]), 63),
}
for ax, (title, (pixels, top)) in zip(axes, pictures.items(), strict=True):
    ax.imshow(pixels.reshape(8, 8), cmap="Greys", vmin=0, vmax=top)
    ax.set(title=title, xticks=[], yticks=[])

# %%
# From ranks to a Gram
# --------------------
# Kendall's tau says how far two samples agree, from 1 for the same order to -1 for the
# opposite one. The table of it for every two samples is called a Gram matrix. You need
# not rank the data first. With the rows sorted by digit, the five digits stand out.

gram = jaxperm.kendall(x[np.argsort(y)])

pyplot.figure(figsize=(5, 4), layout="constrained")
pyplot.colorbar(pyplot.imshow(gram), label="Kendall's tau")
pyplot.title("400 images, sorted by digit")

# %%
# From a Gram to a classifier
# ---------------------------
# A support vector machine needs nothing but that Gram. Trained on the clean images, it
# does just as well on faded ones, where a linear model of the values fails.

accuracies = {}
for name, kernel in {"Kendall": jaxperm.kendall, "linear": "linear"}.items():
    svm = SVC(kernel=kernel).fit(x[:200], y[:200])
    accuracies[name] = [svm.score(images[200:], y[200:]) for images in (x, faded)]
    print("{} accuracy: {:.0%} clean, {:.0%} faded".format(name, *accuracies[name]))

pyplot.figure(figsize=(5, 3), layout="constrained")
for shift, (name, values) in zip((-0.2, 0.2), accuracies.items(), strict=True):
    pyplot.bar(np.arange(2) + shift, values, 0.4, label=name)
pyplot.xticks([0, 1], ["clean images", "faded images"])
pyplot.ylabel("test accuracy")
pyplot.legend(loc="lower left")

# %%
# From a kernel to a gradient
# ---------------------------
# An order changes in jumps, so it has no useful gradient. With ``smoothing``, each
# comparison becomes a smooth step, and JAX can differentiate through it. Here gradient
# ascent moves the pixels of a 0 until they are in the order of a 3.


@jax.jit
def climb(image: jax.Array) -> jax.Array:
    slope = jax.grad(jaxperm.kendall)(image, x[3], smoothing=2.0, noise="logistic")
    return image + 30 * slope


images = [jnp.asarray(x[0])]
for _ in range(90):
    images.append(climb(images[-1]))
print(f"tau with the 3 rises to {jaxperm.kendall(images[-1], x[3]):.2f}")

_, axes = pyplot.subplots(1, 4, figsize=(8, 2.3), layout="constrained")
for ax, step in zip(axes, (0, 10, 30, 90), strict=True):
    ax.imshow(images[step].reshape(8, 8), cmap="Greys")
    ax.set(title=f"step {step}", xticks=[], yticks=[])
pyplot.show()

# %%
# Where next
# ----------
# The :doc:`gallery </gallery>` has a worked example for each kind of question, and
# :doc:`/conventions` says how ties, missing values and ``jit`` are treated.
