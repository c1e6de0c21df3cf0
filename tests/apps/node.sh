#!/usr/bin/env bash
# Child processes, workers and the thread pool.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

cat >children.js <<'EOF'
const { execFileSync, fork, spawn } = require('child_process');
const { once } = require('events');

async function main() {
  console.log(execFileSync('tr', ['a-z', 'A-Z'], { input: 'piped' }).toString());
  const sleeper = spawn('sleep', ['100']);
  sleeper.kill();
  console.log((await once(sleeper, 'exit'))[1]);
  const child = fork(__filename, ['child']);
  child.send({ number: 21 });
  const [[answer], [status]] = await Promise.all([once(child, 'message'), once(child, 'exit')]);
  console.log(answer.number, status);
}

if (process.argv[2] === 'child') {
  process.once('message', ({ number }) => process.send({ number: 2 * number }));
} else {
  main();
}
EOF

check "child processes" <<'EOF'
node children.js
--- prints
PIPED
SIGTERM
42 0
EOF

cat >workers.js <<'EOF'
const { Worker, isMainThread, workerData } = require('worker_threads');
const { once } = require('events');
const fs = require('fs/promises');

async function main() {
  const counter = new Int32Array(new SharedArrayBuffer(4));
  const numbers = [1, 2, 3, 4];
  await Promise.all(numbers.map(() => once(new Worker(__filename, { workerData: counter }), 'exit')));
  console.log(counter[0]);
  await fs.mkdir('out/deep', { recursive: true });
  await Promise.all(numbers.map((n) => fs.writeFile(`out/deep/${n}`, 'x'.repeat(n * 100000))));
  await fs.cp('out', 'copy', { recursive: true });
  const sizes = numbers.map(async (n) => (await fs.readFile(`copy/deep/${n}`)).length);
  console.log((await Promise.all(sizes)).join());
}

if (isMainThread) {
  main();
} else {
  for (let i = 0; i < 100000; ++i) Atomics.add(workerData, 0, 1);
}
EOF

check workers <<'EOF'
node --no-warnings workers.js
--- prints
400000
100000,200000,300000,400000
EOF
