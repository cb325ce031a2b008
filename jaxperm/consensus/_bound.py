"""A proof of how much better than a given order any other can be.

Every order follows at least one arc of each cycle i → j → k → i. So give each cycle a
price y ≥ 0, and take it off the costs of its three arcs. Then every order costs at
least Σ y, plus the cheaper arc of each pair. That holds for any prices.

Prices of the form a[i, j] a[j, k] a[k, i] are summed over each arc by one matrix
product. They are also those of the linear relaxation with an entropy term, whose
solution is approached by balancing each pair in turn, as Sinkhorn's algorithm does.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.floats import exponent
from jaxperm._base.xla import dot, vary_with
from jaxperm._inputs.scales import scaled_down
from jaxperm.consensus._search import ceiling_for, excess, to_integers

_MOST_STEPS = 200
# For large n, the products together take at most this many multiplications.
_MOST_PRODUCTS = 2**37
_FEWEST_USEFUL_STEPS = 8
# The inverse of the entropy's weight. More would overflow float32.
_SHARPNESS = 30
# The pairs move together, and a whole step overshoots.
_DAMPING = 0.6


def largest_gap(margins: Array) -> Array:
    """The most that any order can save on 0, 1, 2, ..., for `margins` = p - pᵀ."""
    ceiling = ceiling_for(margins)
    scaled = scaled_down(margins.clip(-ceiling, ceiling), exponent(ceiling))
    return scaled_down(_largest_gap(scaled, excess(scaled)), -exponent(ceiling))


def _largest_gap(margins: Array, excess: Array) -> Array:
    n, floats = len(margins), jnp.finfo(margins.dtype)
    against = jnp.maximum(-margins, 0)
    # Any saving is a multiple of this, which lets a small gap close.
    grain = _common_factor(margins)
    steps = min(_MOST_STEPS, _MOST_PRODUCTS // n**3)
    if steps < _FEWEST_USEFUL_STEPS:
        return excess
    unit = jnp.maximum(excess * (_SHARPNESS / n**3), floats.tiny**0.5)
    State = tuple[Array, Array, Array]

    def step(state: State) -> State:
        count, before, gap = state
        a = jnp.where(jnp.eye(n, dtype=bool), 0, jnp.exp(_SHARPNESS * (1 / 3 - before)))
        prices = a * dot(a, a).T
        reduced, total = against - unit * prices, unit * prices.sum(axis=1).sum()
        least = jnp.minimum(reduced, reduced.T).sum(axis=1).sum() / 2 + total / 3
        # No term has been through more than 3n roundings.
        proven = excess - least + 3 * n * floats.eps * (total + excess)
        whole = jnp.floor(proven / grain * (1 + 2 * floats.eps)) * grain
        gap = jnp.fmin(gap, jnp.maximum(jnp.where(grain > 0, whole, proven), 0))
        change = _DAMPING / _SHARPNESS * _imbalance(prices, margins / unit)
        return count + 1, jnp.clip(before + change, 0, 1), gap

    before = 1 - jnp.tri(n, dtype=margins.dtype)
    first = vary_with((jnp.int32(0), before, excess), margins)
    return lax.while_loop(lambda s: (s[0] < steps) & (s[2] > 0), step, first)[2]


def _imbalance(prices: Array, margins: Array) -> Array:
    """The t for which prices · e^-t leaves both arcs of a pair equally cheap."""
    prices += jnp.finfo(prices.dtype).tiny ** 0.5
    mean = jnp.sqrt(prices * prices.T)
    return jnp.log(prices / mean) + jnp.arcsinh(margins / (2 * mean))


def _common_factor(margins: Array) -> Array:
    """A power of two of which every margin is a multiple, or else 0."""
    whole, exponent = to_integers(margins)
    integers = whole.astype(jnp.int32)
    lowest_bit = jnp.where(integers == 0, 1 << 30, integers & -integers).min()
    factor = scaled_down(lowest_bit.astype(margins.dtype), -exponent)
    return jnp.where((scaled_down(whole, -exponent) == margins).all(), factor, 0)
