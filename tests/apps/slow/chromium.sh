#!/usr/bin/env bash
# Headless Chromium, with its own sandbox of namespaces and seccomp filters on.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/../harness.bash"

cat >page.html <<'EOF'
<body><script>document.body.style.background = `rgb(${6 * 7}, 128, 255)`</script>
EOF
cat >first_pixel.py <<'EOF'
import struct, sys, zlib

image, rows = open(sys.argv[1], "rb").read()[8:], b""
print(*struct.unpack("!8xII", image[:16]))
while image:
    size, kind = struct.unpack("!I4s", image[:8])
    rows += image[8 : 8 + size] if kind == b"IDAT" else b""
    image = image[12 + size :]
# PNG's filters leave the first pixel as it is.
print(*zlib.decompress(rows)[1:4])
EOF

check screenshot --user 65534:65534 --memory 4g <<'EOF'
export HOME=$(mktemp -d)
chromium --headless --disable-gpu --disable-background-networking --no-first-run \
  --window-size=640,480 --screenshot="$HOME/page.png" "file://$PWD/page.html" >"$HOME/log" 2>&1 ||
  cat "$HOME/log"
python3 first_pixel.py "$HOME/page.png"
--- prints
640 480
42 128 255
EOF
