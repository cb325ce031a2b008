#!/usr/bin/env bash
# Runs the README's example outside the checkout, with no extras, after each kind of
# install: from the wheel given, from the last commit, and from that with no compiler.
set -euo pipefail
wheel=$(realpath "$1")
root=$(cd "$(dirname "$0")/.." && pwd)
clean=$(mktemp -d)
trap 'rm -rf "$clean"' EXIT
"${PYTHON:-python3}" -m venv "$clean"
cd "$clean"
cp "$root/README.md" .

# Takes what to install, and whether it should have native code.
try() {
  bin/python -m pip install --quiet --no-compile --no-cache-dir "$1"
  bin/python -m doctest README.md
  backend=$(bin/python -W error::RuntimeWarning -c 'import jaxperm; print(jaxperm.cpu_backend())')
  echo "$1 runs on $backend"
  [ "$([ "$backend" = jax ] && echo pure || echo native)" = "$2" ]
  bin/python -m pip uninstall --quiet --yes jaxperm
}

try "$wheel" native
# The wheel has shown the optimised build, which takes three times as long.
SKBUILD_CMAKE_BUILD_TYPE=None try "git+file://$root" native
CC=no-compiler CXX=no-compiler try "git+file://$root" pure
