// runCode.
const assert = require('node:assert/strict');
const { before, test } = require('node:test');
const { Sandbox } = require('@e2b/code-interpreter');
const { eventually, sharedServer } = require('./harness');

const server = sharedServer();
let box;
before(async () => (box = await server.started.then(() => Sandbox.create({ timeoutMs: 900e3 }))));

const run = (code, options) => box.runCode(code, { timeoutMs: 300e3, ...options });
const printed = async (code, options) => {
  const { logs, error } = await run(code, options);
  assert.equal(error, undefined);
  return logs.stdout.join('');
};
const value = async (code, options) => {
  const { text, error } = await run(code, options);
  assert.equal(error, undefined);
  return text;
};

// The client hangs up once the cell has printed something.
async function interrupt(code, options) {
  const controller = new AbortController();
  const { fetch: real } = globalThis;
  globalThis.fetch = (url, init) => real(url, { ...init, signal: controller.signal });
  const running = run(code, { ...options, onStdout: () => controller.abort() });
  await assert.rejects(running.finally(() => (globalThis.fetch = real)));
}

test('Python keeps its state, and gives the last value', async () => {
  const first = await run('import sys\nx = 20\nprint("é😀"); print("no", file=sys.stderr)');
  assert.deepEqual([first.logs.stdout.join(''), first.logs.stderr.join(''), first.results], ['é😀\n', 'no\n', []]);
  const second = await run('def f(): return x + 1\nf() * 2');
  assert.deepEqual([second.text, second.executionCount], ['42', first.executionCount + 1]);
  assert.equal(await value('x;'), undefined);
  assert.equal(await value('import asyncio\nawait asyncio.sleep(0, "slept")'), "'slept'");
  assert.equal(await value('import pickle\npickle.loads(pickle.dumps(f))()'), '21');
  assert.equal(await printed('import os\nos.system("echo child");'), 'child\n');
  assert.equal(await printed('%matplotlib inline\n!echo shell'), 'shell\n');
  assert.equal(await printed('print("é" * 500000)'), `${'é'.repeat(500e3)}\n`);
  assert.equal(await value(`len("${'x'.repeat(1e6)}")`), '1000000');
});

test('Python runs what a notebook would', async () => {
  await box.files.write([{ path: 'project/ast.py', data: '1 / 0' }, { path: 'project/mine.py', data: 'a = 1' }]);
  const context = await box.createCodeContext({ cwd: 'project' });
  assert.equal(await value('\n    import mine\n    if mine.a:\n        b = 2\n    b\n', { context }), '2');
  const install = '!d=$(cd /; python3 -m site --user-site); mkdir -p $d; echo c = 3 >$d/fresh.py\nimport fresh; fresh.c';
  assert.equal(await value(install, { context }), '3');

  await run('import subprocess; subprocess.Popen("sleep 0.2; seq 500000; touch /tmp/logged", shell=True);');
  await eventually(() => box.files.exists('/tmp/logged'));
});

test('Python says what went wrong, and where', async () => {
  const { error } = await run('def divide(n):\n    return 1 / n\ndivide(0)');
  assert.deepEqual([error.name, error.value], ['ZeroDivisionError', 'division by zero']);
  assert.match(error.traceback, /^Traceback.*\n {2}File "<cell \d+>", line 3, in <module>\n {4}divide\(0\)\n.*return 1 \/ n/s);
  assert.equal((await run('def')).error.name, 'SyntaxError');
  assert.equal((await run('raise SystemExit(1)')).error.name, 'SystemExit');
  assert.equal((await run('raise ValueError("\\0\\ud800")')).error.name, 'ValueError');
  assert.equal((await run('"x" * 17_000_000')).error.name, 'ResultTooLarge');
  assert.equal(await value('x'), '20');
});

test('figures come as PNG, and tables as HTML', async () => {
  const plot = 'import matplotlib.pyplot as plt\nplt.plot([1, 3, 2]); plt.show()\nplt.bar([1], [2]);';
  const { results, error } = await run(plot);
  assert.equal(error, undefined);
  assert.deepEqual(results.map(({ png }) => Buffer.from(png, 'base64').toString('latin1', 1, 4)), ['PNG', 'PNG']);
  assert.notEqual(results[0].png, results[1].png);
  assert.equal(await printed(`!python3 -c 'import matplotlib.pyplot as p; p.plot([1]); print(1)'`), '1\n');

  const [table] = (await run('import pandas\npandas.DataFrame({"a": [1, 27]})')).results;
  assert.ok(table.isMainResult);
  assert.match(table.html, /<table.*<td>27<\/td>/s);
  const [own] = (await run('class J:\n  def _repr_json_(self): return {"a": [1]}\ndisplay(J())')).results;
  assert.deepEqual([own.json, own.isMainResult], [{ a: [1] }, false]);
});

test('JavaScript', async () => {
  const options = { language: 'javascript' };
  assert.equal(await printed('let n = 20; console.log("é😀")', options), 'é😀\n');
  assert.equal(await value('const twice = async (x) => x * 2;\nawait twice(n + 1)', options), '42');
  assert.equal(await value('let n = 1n; [n, require("path").sep]', options), "[ 1n, '/' ]");
  assert.equal(await value('(await import("node:os")).type()', options), "'Linux'");
  const imports = 'const text = `\nimport x from "y"; import("z")`\nimport os, {\n  EOL as end } from "os"; import * as fs from \'fs\'\nimport "util"\n';
  assert.equal(await printed(`${imports}console.log(os.type(), fs.existsSync("/"), text + end)`, options), 'Linux true \nimport x from "y"; import("z")\n\n');
  assert.equal((await printed('console.log("x".repeat(1e6))', options)).length, 1e6 + 1);
  const { error } = await run('function fail() { null.x; }\nfail()', options);
  assert.equal(error.name, 'TypeError');
  assert.match(error.traceback, /at fail \(cell:1:/);
  assert.equal((await run('let', options)).error.name, 'ReferenceError');
  assert.equal((await run('}', options)).error.name, 'SyntaxError');
  assert.equal(await value('setTimeout(() => { throw 1; }); await new Promise((r) => setTimeout(r, 50)); n', options), '1n');
});

test('bash', async () => {
  const options = { language: 'bash' };
  await printed('declare word=é; greet() { echo "hello $word"; }; cd /tmp', options);
  assert.equal(await printed('greet; pwd; cat', options), 'hello é\n/tmp\n');
  const { error, logs } = await run('ls /missing', options);
  assert.deepEqual([error.name, error.value], ['ExitStatus', '2']);
  assert.match(logs.stderr.join(''), /No such file/);
  assert.ok((await run('if', options)).error);
  for (const failure of ['(exit 3)', 'f() { (exit 3); echo on; }; f', 'a=$(exit 3)']) {
    const strict = await run(`set -eu; ${failure}; echo on`, options);
    assert.deepEqual([strict.error?.value, strict.logs], ['3', { stdout: [], stderr: [] }], failure);
  }
  assert.equal(await printed('false; echo on; set -e; false || true', options), 'on\n');
  assert.equal(await printed('greet', options), 'hello é\n');
});

const cells = {
  python: { set: 'kept = 1', show: 'print(kept)', variable: 'import os; print(os.getenv("V", ""))', quit: 'import os; os._exit(3)',
    endless: ['print(1)\nwhile True: pass', 'import time; print(1); time.sleep(999)', 'import asyncio; print(1); await asyncio.sleep(999)'] },
  javascript: { set: 'let kept = 1', show: 'console.log(kept)', variable: 'console.log(process.env.V ?? "")', quit: 'process.exit(3)',
    endless: ['console.log(1); for (;;);', 'console.log(1); await new Promise(() => {})'] },
  bash: { set: 'kept=1', show: 'echo ${kept?}', variable: 'printenv V || echo', quit: 'exit 3',
    endless: ['echo 1; while :; do :; done', 'sh -c "echo 1; exec sleep 999"; sleep 999'] },
};
for (const [language, { set, show, variable, quit, endless }] of Object.entries(cells)) {
  test(`${language}: variables are for one cell, an interrupt keeps the state, and an exit loses it`, async () => {
    const context = await box.createCodeContext({ language });
    await printed(set, { context });
    assert.equal(await printed(variable, { context, envs: { V: 'a=b c' } }), 'a=b c\n');
    assert.equal(await printed(variable, { context }), '\n');
    for (const code of endless) {
      await interrupt(code, { context });
      assert.equal(await printed(show, { context }), '1\n', code);
    }
    assert.match((await run(quit, { context })).error.value, /exit status 3; the next cell starts afresh/);
    assert.equal(await printed(variable, { context }), '\n');
    await box.removeCodeContext(context);
  });
}

test('a time-out interrupts, and code that will not give way is killed', async () => {
  await assert.rejects(run('while True: pass', { timeoutMs: 500 }), { name: 'TimeoutError' });
  assert.equal(await value('x'), '20');
  await interrupt('import signal; signal.signal(2, signal.SIG_IGN); print(1)\nwhile True: pass');
  assert.equal((await run('x')).error.name, 'NameError');
});

test('contexts', async () => {
  const [one, other] = [await box.createCodeContext({ cwd: '/tmp' }), await box.createCodeContext()];
  assert.deepEqual([one.language, one.cwd, other.cwd], ['python', '/tmp', '/home/user']);
  assert.equal(await value('import os; y = os.getcwd(); y', { context: one }), "'/tmp'");
  assert.equal((await run('y', { context: other })).error.name, 'NameError');

  const waiting = value('import time\nwhile not os.path.exists("/tmp/go"): time.sleep(0.02)\ny', { context: one });
  await run('open("/tmp/go", "w");', { context: other });
  assert.equal(await waiting, "'/tmp'");

  await box.restartCodeContext(one);
  assert.equal((await run('y', { context: one })).error.name, 'NameError');
  const pid = await value('import os; os.getpid()', { context: other });
  await box.removeCodeContext(other);
  await eventually(async () => !(await box.files.exists(`/proc/${pid}`)));
  const ids = (await box.listCodeContexts()).map(({ id }) => id);
  assert.ok(ids.includes(one.id) && !ids.includes(other.id));
  await assert.rejects(run('1', { context: other }), { name: 'NotFoundError' });
  await assert.rejects(run('1', { language: 'r' }), /no language 'r'/);
  await assert.rejects(box.createCodeContext({ cwd: '/missing' }), /no directory/);
});
