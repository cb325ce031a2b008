"""Fetches data sets, credits their collectors on stderr, and prints their paths."""

import argparse
import sys

from jaxperm.datasets._fetch import fetch, sources

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m jaxperm.datasets", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"by default all: {', '.join(sources())}"
    )
    for name in parser.parse_args().names or sources():
        try:
            path, credit = fetch(name)
        except (OSError, ValueError, ModuleNotFoundError) as error:
            sys.exit(str(error))
        print(f"{name}: {credit}", file=sys.stderr)
        print(path)
