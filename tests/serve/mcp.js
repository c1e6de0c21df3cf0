// cordon mcp, with the protocol's own client.
const assert = require('node:assert/strict');
const fs = require('node:fs');
const { test } = require('node:test');
const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
const { StdioClientTransport } = require('@modelcontextprotocol/sdk/client/stdio.js');
const { CORDON, TIER, cordon, env, eventually, scratch } = require('./harness');

async function connect(t, ...options) {
  const cwd = scratch();
  fs.writeFileSync(`${cwd}/old.txt`, 'one\ntwo\n');
  const client = new Client({ name: 'test', version: '1' });
  const transport = new StdioClientTransport({ command: CORDON, args: ['mcp', '--isolation', TIER, ...options], env, cwd, stderr: 'ignore' });
  await client.connect(transport);
  t.after(() => client.close());
  const call = (name, input, extra) => client.callTool({ name, arguments: input }, undefined, { timeout: 300e3, ...extra });
  const textOf = (isError) => async (name, input) => {
    const result = await call(name, input);
    assert.equal(result.isError, isError, JSON.stringify(result));
    return result.content[0].text;
  };
  return { client, transport, cwd, call, text: textOf(false), failure: textOf(true) };
}

test('it describes itself', async (t) => {
  const { client, cwd, call, failure } = await connect(t);
  assert.equal(client.getServerVersion().name, 'cordon');
  assert.ok(client.getInstructions().includes(cwd));
  const names = (await client.listTools()).tools.map(({ name }) => name);
  assert.deepEqual(names, ['run_command', 'run_code', 'read_file', 'write_file', 'list_directory', 'diff']);
  await client.ping();
  await assert.rejects(call('other', {}), /no tool other/);
  await assert.rejects(client.listResources(), /no method resources\/list/);
  await assert.rejects(call('write_file', { path: 'a', content: 'x'.repeat(8e6) }), /over 7 MiB/);
  assert.match(await failure('run_command', {}), /command: it is required/);
  assert.match(await failure('run_command', { command: 'true', timeout: 'soon' }), /timeout: expected a whole number/);
});

test('commands', async (t) => {
  const { cwd, call, text, failure } = await connect(t, '-e', 'WORD=given');
  assert.equal(await text('run_command', { command: 'pwd; [[ -z $A_SECRET ]] && echo $WORD; cat' }), `${cwd}\ngiven\n`);
  assert.equal(await text('run_command', { command: 'pwd', directory: '/usr' }), '/usr\n');
  assert.equal(await failure('run_command', { command: 'printf no >&2; exit 3' }), 'no\n[exit status 3]\n');
  assert.match(await failure('run_command', { command: 'sleep 1000', timeout: 1 }), /killed at its timeout/);
  const much = await text('run_command', { command: 'seq 1000000' });
  assert.ok(much.length < 66e3);
  assert.match(much, /^1\n2\n.*\n\[6823360 bytes are left out\]\n.*\n1000000\n$/s);

  const controller = new AbortController();
  const cancelled = call('run_command', { command: 'sleep 1001; true' }, { signal: controller.signal });
  const sleepers = () => text('run_command', { command: 'pgrep -cfx "sleep 1001"; true' });
  await eventually(async () => (await sleepers()) === '1\n');
  controller.abort();
  await assert.rejects(cancelled);
  await eventually(async () => (await sleepers()) === '0\n');
});

test('code', async (t) => {
  const { call, text, failure } = await connect(t);
  assert.equal(await text('run_code', { code: 'x = 21; print("set")' }), 'set\n');
  assert.match(await failure('run_code', { code: 'while True: pass', timeout: 1 }), /KeyboardInterrupt.*at its timeout/s);
  assert.equal(await text('run_code', { code: 'x * 2' }), '42\n');
  assert.equal(await text('run_code', { code: '[1, 2].length', language: 'javascript' }), '2\n');
  assert.equal(await text('run_code', { code: 'echo $((1 + 2))', language: 'bash' }), '3\n');
  const plot = 'import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.savefig("/tmp/plot.png")';
  for (const result of [await call('run_code', { code: plot, timeout: 300 }), await call('read_file', { path: '/tmp/plot.png' })]) {
    const { mimeType, data } = result.content.at(-1);
    assert.deepEqual([mimeType, Buffer.from(data, 'base64').toString('latin1', 1, 4)], ['image/png', 'PNG']);
  }
});

test('files change in the sandbox, until the user applies them', async (t) => {
  const { client, cwd, text, failure } = await connect(t);
  assert.equal(await text('diff', {}), '');
  assert.equal(await text('read_file', { path: 'old.txt', line: 2 }), 'two\n');
  await text('write_file', { path: 'sub/new.txt', content: 'né\n' });
  await text('run_command', { command: 'sed -i s/two/three/ old.txt; seq 20000 >/tmp/long' });
  assert.equal(await text('list_directory', { depth: 2 }), 'old.txt (10 bytes)\nsub/\nsub/new.txt (4 bytes)\n');
  assert.equal(await text('diff', { names_only: true }), 'M old.txt\nA sub/new.txt\n');
  assert.match(await text('diff', {}), /^-two\n\+three\n.*^\+né$/ms);

  assert.match(await text('read_file', { path: '/tmp/long' }), /^1\n.*\n12091\n\[there is more, from line 12092\]\n$/s);
  assert.match(await text('read_file', { path: '/tmp/long', line: 12092 }), /^12092\n.*\n20000\n$/s);
  assert.match(await failure('read_file', { path: 'missing' }), /missing: No such file/);
  assert.match(await failure('read_file', { path: '/bin/sh' }), /not text/);

  await client.close();
  assert.deepEqual(fs.readdirSync(cwd), ['old.txt']);
  assert.equal(cordon(['apply'], { cwd }).status, 0);
  assert.equal(fs.readFileSync(`${cwd}/sub/new.txt`, 'utf8'), 'né\n');
});

test('SIGTERM keeps the changes too', async (t) => {
  const { transport, cwd, text } = await connect(t);
  await text('write_file', { path: 'old.txt', content: '' });
  const { pid } = transport;
  process.kill(pid, 'SIGTERM');
  await eventually(() => !fs.existsSync(`/proc/${pid}`));
  assert.equal(cordon(['diff'], { cwd }).stdout, 'M old.txt\n');
});

test('it takes the options of cordon do', async (t) => {
  const { cwd, text, failure } = await connect(t, '--workspace', 'rw', '--hide', 'old.txt');
  await text('write_file', { path: 'direct', content: 'at once' });
  assert.equal(fs.readFileSync(`${cwd}/direct`, 'utf8'), 'at once');
  await failure('read_file', { path: 'old.txt' });
  assert.match(await failure('diff', {}), /sets no changes aside/);
  assert.match(cordon(['mcp', '--ask']).stderr, /needs a terminal/);
  assert.equal(cordon(['mcp', 'bash']).status, 125);
});

test('a bad line gets an error, and the next an answer', () => {
  const call = { jsonrpc: '2.0', id: 'é', method: 'tools/call', params: { name: 'run_command', arguments: { command: 'sleep 0.2; echo last' } } };
  const input = ['{', '', '"x"'.repeat(3e6), '{"id": 1}', JSON.stringify(call)].join('\r\n');
  const { status, stdout } = cordon(['mcp'], { cwd: scratch(), input });
  const replies = stdout.trim().split('\n').map((line) => JSON.parse(line));
  assert.deepEqual(replies.map(({ id, error, result }) => [id, error?.code ?? result.content[0].text]), [[null, -32700], [null, -32700], [1, -32600], ['é', 'last\n']]);
  assert.equal(status, 0);
});

test('it ends with a client that dies in the midst of a call', async () => {
  const child = require('node:child_process').spawn(CORDON, ['--isolation', TIER, 'mcp'], { cwd: scratch(), env });
  const call = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'run_command', arguments: { command: 'sleep 1000', timeout: 1000 } } };
  child.stdin.end(`${JSON.stringify(call)}\n`);
  child.stdout.destroy();
  await eventually(() => child.exitCode === 0);
});
