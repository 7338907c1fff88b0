#!/bin/sh
# Installs the committed project from a wheel with pip and from a git URL with uv, and uses each outside the checkout.
# It needs a package index, so it is not part of the offline tests. Usage: check-install.sh VENV_BIN
set -eu
checkout=$(pwd)
bin=$(cd "$1" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$bin/uv" build --quiet --wheel --python "$bin/python" --out-dir dist "$checkout"
"$bin/python" -m venv from-wheel
from-wheel/bin/pip install --quiet dist/*.whl
UV_TOOL_DIR="$scratch/tools" UV_TOOL_BIN_DIR="$scratch/from-git/bin" \
    "$bin/uv" tool install --quiet --python "$bin/python" "git+file://$checkout"

for place in from-wheel from-git; do
    mkdir "$place/home"
    run() { env -i HOME="$scratch/$place/home" COMPACT_HOME="$scratch/$place/state" PATH="$scratch/$place/bin:/usr/bin:/bin" "$@"; }
    run compact-cli --version
    run compact report --json | grep -q '"calls"'
    run compact demo </dev/null | grep -q 'cut'
    run compact install claude >/dev/null
    find "$place/home" "$place/state" -name '*.js' | grep -q .
    run compact uninstall claude >/dev/null
done
echo "Both installs work."
