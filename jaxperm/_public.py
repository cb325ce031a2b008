"""Public paths for public objects, so that pickles outlive any move of a file."""

import inspect
import sys


def publish(name: str) -> None:
    """Makes a module the home of all that it exports, and its submodules likewise."""
    module = sys.modules[name]
    for export in module.__all__:
        member = getattr(module, export)
        if inspect.ismodule(member):
            publish(member.__name__)
        else:
            member.__module__ = name
