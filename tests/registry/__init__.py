"""How to call each public function. Every sweep reads this, and nothing else.

`kernels` and `functions` hold the calls, and `calls` says how to write one.
"""

from tests.registry import functions, kernels  # noqa: F401
from tests.registry.calls import CALLS

SMALL = {key: call for key, call in CALLS.items() if call.is_small}
LARGE = {key: call for key, call in CALLS.items() if not call.is_host}
