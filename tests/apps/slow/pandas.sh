#!/usr/bin/env bash
# NumPy and pandas, with their native libraries and threads.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/../harness.bash"

check "arrays and tables" <<'EOF'
python3 - <<'PYTHON'
import numpy, pandas

matrix = numpy.random.default_rng(1).random((300, 300))
print(numpy.allclose(matrix @ numpy.linalg.inv(matrix), numpy.eye(300)))
numpy.save("numbers", numpy.arange(1_000_000))
numbers = numpy.load("numbers.npy", mmap_mode="r")
pandas.DataFrame({"kind": numbers % 3, "number": numbers}).to_csv("table.csv")
print(pandas.read_csv("table.csv").groupby("kind").number.sum().to_list())
PYTHON
--- prints
True
[166666833333, 166666166667, 166666500000]
EOF
