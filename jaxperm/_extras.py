"""Optional dependencies."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports of an extra: names it if one of them is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {error.name}. Install the extra `jaxperm[{extra}]`.",
            name=error.name,
        ) from error
