"""The heat kernel of the Cayley graph whose edges swap two adjacent positions."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array, lax

from jaxperm._base.pairing import pairable
from jaxperm._base.xla import take_rows, vary_with
from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import ArrayLike
from jaxperm._kernels.operands import Operands
from jaxperm._orders import symmetric_group


class _Graph(NamedTuple):
    """The Cayley graph, with symmetric vertices merged.

    The heat at p is also that at p⁻¹ and at their mirror images, so each such class is
    one vertex. The even permutations come first, and every edge changes the parity.

    Attributes:
      vertex: `(n!,)`, the vertex of each permutation.
      of_even: `(n - 1, even)`, each even vertex's neighbours among the odd ones.
      of_odd: `(n - 1, odd)`, each odd vertex's neighbours among the even ones.
      size: `(even + odd,)`, how many permutations each vertex stands for.
    """

    vertex: npt.NDArray[np.int32]
    of_even: npt.NDArray[np.int32]
    of_odd: npt.NDArray[np.int32]
    size: npt.NDArray[np.intp]


class _Walk(NamedTuple):
    """The Poisson mixture of walks of up to k steps, for an even k.

    Attributes:
      share: the weight of the k-step walk in the mixture.
      law: that walk's distribution, which lies on the even vertices.
      even: the mixture on the even vertices.
      odd: the mixture on the odd ones.
    """

    k: Array
    share: Array
    law: Array
    even: Array
    odd: Array


def diffusion(
    x: ArrayLike, y: ArrayLike | None = None, *, beta: ArrayLike, paired: bool = False
) -> Array:
    """The diffusion kernel exp(-beta · L)[σx, σy], for at most 9 items.

    L is the Laplacian of the graph on S_n whose edges swap two adjacent positions. The
    kernel is the chance that a random walk, which makes each swap at rate 1, goes from
    σx to σy in the time `beta`. Unlike `mallows`, it is no function of n_d.

    The heat over the group is summed once for a whole Gram, in O((n + beta) n² n!),
    and an entry then costs O(n²). Every term is positive, so tiny values keep their
    relative precision.

    Args:
      x: scores or ranks without ties, `(n,)` or `(m, n)`, with n ≤ 9.
      y: `(n,)` or `(p, n)`; by default, `x`.
      beta: a scalar ≥ 0. It is differentiable, and a new value does not recompile.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Values in [0, 1] that tend to 1/n!, shaped as `jnp.inner(x, y)`. NaN for a sample
      with NaN and, under `jit`, for one with ties or for a negative `beta`.

    Examples:
      >>> swaps = [[0, 1, 2, 3], [1, 0, 2, 3], [0, 2, 1, 3]]
      >>> print(*(f"{k:.4f}" for k in jaxperm.diffusion(swaps[0], swaps, beta=0.5)))
      0.3173 0.1419 0.1369

    References:
      Kondor and Barbosa, Ranking with kernels in Fourier space, 2010.
    """
    x, y = doors.pair(x, y, paired=paired)
    if x.shape[-1] > (most := symmetric_group.MOST_ITEMS):
        raise ValueError(
            f"`x` must have at most {most} items, but has {x.shape[-1]}. "
            "`mallows` takes any number."
        )
    time = checks.as_nonnegative_scalar(
        beta, "beta", checks.float_dtype(), finite=False
    )
    operands = Operands.of(x, y, beta, paired=paired)
    symmetric_group.refuse_ties(operands.x, operands.y)
    return _diffusion(operands, time)


@jax.jit
@pairable
def _diffusion(operands: Operands, beta: Array) -> Array:
    n, beta = operands.n, beta.astype(operands.dtype)
    table = jnp.ones_like(beta, shape=1)
    if n > 1:
        table = take_rows(_heat(n, beta), jnp.asarray(_graph(n).vertex))
    left, right = operands.each(symmetric_group.permutations)
    (x, x_tied), (y, y_tied) = left, right or left
    # A product, so that the gradient is NaN too.
    gram = symmetric_group.gram_from_table(
        table * jnp.where(beta >= 0, 1, jnp.nan), x, y
    )
    return operands.finish(symmetric_group.mark_ties(gram, x_tied, y_tied))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _heat(n: int, beta: Array) -> Array:
    """The heat at each vertex: the laws of walks of k steps, mixed by Poisson's law."""
    graph, digits = _graph(n), -math.log(jnp.finfo(beta.dtype).eps)
    of_even, of_odd = jnp.asarray(graph.of_even), jnp.asarray(graph.of_odd)
    # The slowest mode decays at the spectral gap, from an amplitude below n².
    gap = 2 - 2 * math.cos(math.pi / n)
    mixed = beta > (digits + 2 * math.log(n)) / gap
    rate = (n - 1) * jnp.where(mixed | ~(beta >= 0), 0, beta)
    # Enough steps to reach the farthest vertex, plus Bernstein's bound on the tail.
    steps = n * (n - 1) / 2 + rate + jnp.sqrt(2 * digits * rate) + 2 * digits / 3

    def step(k: Array, share: Array) -> tuple[Array, Array]:
        """What the mixture keeps at step k, and what it takes from that step's law.

        These running shares stay within range, where rate^k / k! would not.
        """
        ratio = share * rate / k
        return 1 / (1 + ratio), ratio / (1 + ratio)

    def two_steps(state: _Walk) -> _Walk:
        k, share, law, even, odd = state
        odd_law = take_rows(law, of_odd).mean(axis=0)
        law = take_rows(odd_law, of_even).mean(axis=0)
        first_kept, odd_share = step(k + 1, share)
        kept, share = step(k + 2, odd_share)
        even = first_kept * kept * even + share * law
        odd = kept * (first_kept * odd + odd_share * odd_law)
        return _Walk(k + 2, share, law, even, odd)

    zero = jnp.zeros_like(beta)
    point = (jnp.arange(of_even.shape[1]) == 0).astype(beta.dtype)
    start = _Walk(zero, zero + 1, point, point, jnp.zeros_like(of_odd[0], beta.dtype))
    walk = lax.while_loop(
        lambda state: state.k < steps, two_steps, vary_with(start, beta)
    )
    heat = jnp.concatenate([walk.even, walk.odd])
    # Rounding makes the total drift over many steps.
    heat /= (heat * graph.size.astype(beta.dtype)).sum()
    return jnp.where(mixed, 1 / math.factorial(n), heat)


@_heat.defjvp
def _heat_jvp(
    n: int, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    """The heat equation."""
    graph, heat = _graph(n), _heat(n, *primals)
    of_even = graph.of_even + graph.of_even.shape[1]
    neighbours = jnp.asarray(np.hstack([of_even, graph.of_odd]))
    return heat, (take_rows(heat, neighbours) - heat[None]).sum(axis=0) * tangents[0]


@functools.cache
def _graph(n: int) -> _Graph:
    group = symmetric_group.elements(n)
    inverse = symmetric_group.numbers(symmetric_group.inverses(group))
    mirror = symmetric_group.numbers(n - 1 - group[::-1])
    own = np.arange(len(mirror))
    least = np.stack([own, inverse, mirror, mirror[inverse]]).min(axis=0)

    chosen = np.flatnonzero(least == own)
    members = group[:, chosen]
    odd = sum((members[i:] < members[i]).sum(axis=0) for i in range(n)) % 2 == 1
    chosen = np.concatenate([chosen[~odd], chosen[odd]])
    vertex = np.empty(len(own), np.int32)
    vertex[chosen] = np.arange(len(chosen))
    vertex = vertex[least]

    members, num_even = group[:, chosen], np.count_nonzero(~odd)
    swapped = (members[[*range(k), k + 1, k, *range(k + 2, n)]] for k in range(n - 1))
    neighbours = np.stack(
        [vertex[symmetric_group.numbers(columns)] for columns in swapped]
    )
    of_even, of_odd = np.split(neighbours, [num_even], axis=1)
    return _Graph(vertex, of_even - np.int32(num_even), of_odd, np.bincount(vertex))
