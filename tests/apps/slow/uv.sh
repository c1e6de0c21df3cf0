#!/usr/bin/env bash
# uv, which builds environments from hard links into its cache.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/../harness.bash"

mkdir -p project/src/greeter
echo 'def main(): print("hello from uv")' >project/src/greeter/__init__.py
cat >project/pyproject.toml <<'EOF'
[project]
name = "greeter"
version = "1"
requires-python = ">=3"
scripts = { greet = "greeter:main" }

[build-system]
requires = ["uv_build"]
build-backend = "uv_build"
EOF
cp "$fetched/conda/bin/uv" .

check "build, install and run" <<'EOF'
export UV_CACHE_DIR=$PWD/cache UV_OFFLINE=1 UV_PYTHON=/usr/bin/python3
./uv --quiet build --wheel project
./uv --quiet venv
./uv --quiet pip install --python .venv project/dist/*.whl
.venv/bin/greet
./uv --quiet run --project project greet
--- prints
hello from uv
hello from uv
EOF
