"""How the package presents itself: its public names, and its optional extras."""

import contextlib
import copyreg
import dataclasses
import inspect
import pkgutil
import sys
from collections.abc import Iterator
from typing import Any


def publish(name: str) -> None:
    """Makes pickles refer to all that a module exports by its public name.

    They then outlive any move of a private file. A class keeps its own `__module__`,
    which `inspect.getsource` needs, so its instances get a rule for pickling instead.
    """
    module = sys.modules[name]
    for export in module.__all__:
        member = getattr(module, export)
        if inspect.ismodule(member):
            publish(member.__name__)
        elif not inspect.isclass(member):
            member.__module__ = name
        elif member.__module__ != name:
            copyreg.pickle(member, _PublicClass(f"{name}:{export}").reduce)


@dataclasses.dataclass(frozen=True)
class _PublicClass:
    """Stands for a class in a pickle, and is unpickled as the class itself."""

    path: str

    def __call__(self, *arguments: Any) -> Any:
        return pkgutil.resolve_name(self.path)(*arguments)

    def __reduce__(self) -> Any:
        return pkgutil.resolve_name, (self.path,)

    def reduce(self, value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            return self, tuple(
                getattr(value, f.name) for f in dataclasses.fields(value)
            )
        if isinstance(value, tuple):
            return self, tuple(value)
        return self, (), value.__getstate__()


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
