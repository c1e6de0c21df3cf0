#!/usr/bin/env bash
# pip in a venv, and npm, installing from files.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

mkdir -p greeter/greeter-1.dist-info
echo 'def main(): print("hello from a wheel")' >greeter/greeter.py
(
  cd greeter/greeter-1.dist-info
  printf '%s\n' 'Metadata-Version: 2.1' 'Name: greeter' 'Version: 1' >METADATA
  printf '%s\n' 'Wheel-Version: 1.0' 'Root-Is-Purelib: true' 'Tag: py3-none-any' >WHEEL
  printf '%s\n' '[console_scripts]' 'greet = greeter:main' >entry_points.txt
  touch RECORD
  cd .. && python3 -m zipfile --create ../greeter-1-py3-none-any.whl ./*
)

check "pip and venv" <<'EOF'
python3 -m venv environment
pip() { environment/bin/pip --isolated --quiet --no-cache-dir "$@"; }
pip install --no-index --find-links . greeter
environment/bin/greet
pip uninstall --yes greeter
[[ -e environment/bin/greet ]] || echo gone
--- prints
hello from a wheel
gone
EOF

mkdir library project
echo '{"name": "library", "version": "1.0.0", "bin": {"shout": "shout.js"}}' >library/package.json
printf '%s\n' '#!/usr/bin/env node' 'console.log(process.argv[2].toUpperCase())' >library/shout.js
echo '{"name": "project", "scripts": {"test": "shout hello"}}' >project/package.json

check npm <<'EOF'
export npm_config_cache=$PWD/cache npm_config_offline=true npm_config_loglevel=silent
npm pack ./library
cd project
npm install ../library-1.0.0.tgz
npm test
--- prints
library-1.0.0.tgz
HELLO
EOF
