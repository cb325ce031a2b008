"""Choosing between a CPU's small steps and an accelerator's large ones.

A CPU wants working arrays that stay in cache. A GPU or TPU pays some microseconds for
each step whatever its size, and wants tens of millions of elements in it. The sizes
for accelerators are reckoned from that, not measured.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
from jax import lax

Plan = TypeVar("Plan")
Result = TypeVar("Result")


def by_platform(run: Callable[[Plan], Result], cpu: Plan, accelerator: Plan) -> Result:
    """Runs the plan for the platform that the program is lowered for.

    Both are traced unless they are equal, as they should be for small jobs.
    """
    if cpu == accelerator:
        return run(cpu)
    # Whatever a branch keeps for reverse mode, the other must fill with zeros.
    large = jax.checkpoint(lambda: run(accelerator), prevent_cse=False)
    return lax.platform_dependent(cpu=lambda: run(cpu), default=large)
