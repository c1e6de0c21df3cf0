// Limits, bad requests, slow clients and crashes.
const assert = require('node:assert/strict');
const { once } = require('node:events');
const { before, test } = require('node:test');
const { Sandbox, SandboxNotFoundError } = require('@e2b/code-interpreter');
const { eventually, headersFor, output, sharedServer, sleep } = require('./harness');

const server = sharedServer({ args: ['--spares', '0'] });
let box;
before(async () => (box = await server.started.then(() => Sandbox.create({ timeoutMs: 900e3 }))));

const head = (line, headers) => `${line} HTTP/1.1\r\n${Object.entries(headers).map((pair) => `${pair.join(': ')}\r\n`).join('')}\r\n`;
const keyed = (line, headers) => head(line, { 'x-api-key': server.options.apiKey, ...headers });
const statusOf = async (text) => Number((await server.converse(text)).split(' ')[1]);
const memory = () => server.metric('process_resident_memory_bytes');
const isQuiet = async () => (await server.metric('cordon_open_requests')) === 1;

function frameFor(command) {
  const json = Buffer.from(JSON.stringify({ process: { cmd: 'sh', args: ['-c', command] } }));
  const frame = Buffer.concat([Buffer.alloc(5), json]);
  frame.writeUInt32BE(json.length, 1);
  return frame;
}

// With no login shell.
const runPlainly = async (own, command) =>
  (await server.fetch('/process.Process/Start', { method: 'POST', headers: headersFor(own), body: frameFor(command) })).text();

function startCommand(command) {
  const frame = frameFor(command);
  const start = head('POST /process.Process/Start', { ...headersFor(box), 'content-length': frame.length });
  return server.dial(Buffer.concat([Buffer.from(start), frame]));
}

test('what is too large is refused before it has come', async () => {
  assert.equal(await statusOf(`GET /healthz HTTP/1.1\r\nx: ${'y'.repeat(17e3)}`), 431);
  assert.equal(await statusOf(keyed('POST /sandboxes', { 'content-length': 300e3 })), 413);
  assert.equal(await statusOf(head('POST /execute', { ...headersFor(box, 49999), 'content-length': 5e6 })), 413);
  const chunked = keyed('POST /sandboxes', { 'transfer-encoding': 'chunked' });
  assert.equal(await statusOf(`${chunked}ffffff\r\n${' '.repeat(300e3)}`), 413);
  assert.equal(await statusOf(`${chunked}1;${'x'.repeat(17e3)}`), 431);
  assert.equal(await statusOf(head('POST /sandboxes', { 'content-length': 1e12, expect: '100-continue' })), 401);
  await assert.rejects(box.commands.run(`: ${'x'.repeat(300e3)}`), /over 256 KiB/);
});

test('what makes no sense is a 400 that says why', async () => {
  for (const text of [
    'nonsense\r\n\r\n',
    keyed('POST /sandboxes', { 'content-length': 2, 'transfer-encoding': 'chunked' }),
    keyed('POST /sandboxes', { 'transfer-encoding': 'gzip' }),
    keyed('POST /sandboxes', { 'content-length': -1 }),
  ]) assert.equal(await statusOf(text), 400, text);

  const bodies = [['{', /not valid JSON/], ['[]', /not a JSON object/], ['['.repeat(1e5), /nested over/],
    ['{"timeout": -1}', /timeout: expected a whole number/], ['{"envVars": {"A": "\\u0000"}}', /envVars.A: it holds a NUL/],
    [`{"a": [${'0,'.repeat(1e4)}0]}`, /over 10000 values/],
    ['{"metadata": {"a": 1}}', /metadata.a: expected a string/]];
  for (const [body, message] of bodies) {
    const error = await (await server.fetch('/sandboxes', { method: 'POST', body })).json();
    assert.equal(error.code, 400);
    assert.match(error.message, message);
  }
  const post = (path, type, body) => server.status(path, { method: 'POST', headers: { ...headersFor(box), 'content-type': type }, body });
  const unframed = await server.fetch('/process.Process/Start', { headers: headersFor(box), json: {} });
  assert.match(await unframed.text(), /invalid_argument.*not one frame/);
  assert.equal(await post('/process.Process/List', 'application/proto', ''), 415);
  assert.equal(await post('/files', 'multipart/form-data; boundary=b', '--b\r\n'), 400);
  assert.equal(await server.metric('cordon_sandboxes{state="running"}'), 1);
});

test('a client that does not read holds up only its own command', async () => {
  const before = await memory();
  const socket = await startCommand('head -c 300000000 /dev/zero; touch flooded');
  await eventually(async () => (await box.commands.list()).length === 1);
  await sleep(1000);
  assert.equal(await output(box, 'ls'), '');
  assert.ok((await memory()) - before < 16e6);
  socket.destroy();
  await eventually(() => box.files.exists('flooded'));
  await eventually(isQuiet);
});

test('large files pass in little memory', async () => {
  const before = await memory();
  let most = 0;
  let left = 200;
  const pull = async (stream) => {
    most = Math.max(most, await memory());
    if (left-- > 0) stream.enqueue(Buffer.alloc(1e6));
    else stream.close();
  };
  await box.files.write('large', new ReadableStream({ pull }));
  let size = 0;
  for await (const piece of await box.files.read('large', { format: 'stream' })) {
    if (size === 0) await sleep(500);
    if (size === 0) most = Math.max(most, await memory());
    size += piece.length;
  }
  assert.equal(size, 200e6);
  assert.ok(most - before < 16e6, `${most - before}`);
  await box.files.remove('large');
});

test("one sandbox's large requests and results take only so much memory", async () => {
  const own = await Sandbox.create();
  const stalled = `${head('POST /process.Process/List', { ...headersFor(own), 'content-length': 2e6 })}${' '.repeat(1.9e6)}`;
  const refused = [];
  const sockets = [];
  for (let count = 0; count < 40; ++count) sockets.push((await server.dial(stalled)).once('data', (text) => refused.push(String(text))));
  await eventually(() => refused.length >= 20);
  assert.match(refused[0], /^HTTP\/1.1 429/);
  // Some that were refused may have left room.
  await eventually(async () => {
    sockets.push(await server.dial(stalled));
    return /too many large/.test((await own.runCode('"x" * 5_000_000')).error?.value);
  });
  assert.equal(await output(own, 'echo small'), 'small');
  assert.equal((await box.runCode('"x" * 5_000_000')).text.length, 5e6 + 2);
  for (const socket of sockets) socket.destroy();
  await eventually(isQuiet);
  assert.equal((await own.runCode('"x" * 5_000_000')).text.length, 5e6 + 2);
  await own.kill();
});

test('commands that are over make way, though their children hold their output', async () => {
  const own = await Sandbox.create();
  for (let count = 0; count < 320; count += 8) {
    assert.doesNotMatch(String(await Promise.all(Array.from({ length: 8 }, () => runPlainly(own, 'sleep 1000 &')))), /error/);
  }
  await own.kill();
});

test('idle and unfinished connections make way, however many there are', async () => {
  const descriptors = await server.metric('process_open_fds');
  const sockets = [];
  for (let count = 0; count < 4200; ++count) sockets.push(await server.dial(count % 2 ? 'GET /' : ''));
  assert.equal(await statusOf(head('GET /healthz', { connection: 'close' })), 200);
  await eventually(() => sockets[0].resume().closed);
  assert.match(String((await once(sockets.at(-1), 'data'))[0]), /^HTTP\/1.1 408/);
  for (const socket of sockets) socket.destroy();
  await eventually(async () => (await server.metric('process_open_fds')) <= descriptors + 2);
});

test("one client's requests leave room for another's", async () => {
  const greedy = { apiKey: server.keys('add', 'greedy') };
  const boxes = await Promise.all(Array.from({ length: 9 }, () => Sandbox.create(greedy)));
  const sockets = [];
  let refused = 0;
  for (const own of boxes) {
    const stalled = head('POST /process.Process/List', { ...headersFor(own), 'content-length': 2, expect: '100-continue' });
    for (let count = 0; count < 520; ++count) {
      const socket = await server.dial(stalled);
      refused += String((await once(socket, 'data'))[0]).includes(' 429 ');
      sockets.push(socket);
    }
  }
  assert.equal(sockets.length - refused, 3072);
  assert.equal(await output(box, 'echo well'), 'well');
  for (const own of boxes) assert.equal(await own.kill(), true);
  for (const socket of sockets) socket.destroy();
  await eventually(isQuiet);
});

test("a guest's names and a client's paths cost little, however long", async () => {
  const own = await Sandbox.create();
  await own.commands.run('{ printf %900000s | tr " " r; echo :x:0:0::/:; } >/etc/passwd', { user: 'root' });
  assert.equal((await own.files.list('/usr/bin'))[0].owner, 'r'.repeat(64));
  await assert.rejects(own.files.getInfo('a/'.repeat(1e6)), /File name too long/);
  await own.kill();
});

test('a sandbox holds only so many things', async () => {
  const own = await Sandbox.create();
  const fill = async (port, path, json) => {
    let count = 0;
    while (count < 100 && (await server.status(path, { headers: headersFor(own, port), json })) === 200) ++count;
    return [count, await server.status(path, { headers: headersFor(own, port), json })];
  };
  assert.deepEqual(await fill(49999, '/contexts', {}), [32, 429]);
  assert.deepEqual(await fill(49983, '/filesystem.Filesystem/CreateWatcher', { path: '/tmp' }), [32, 429]);
  const start = () => own.commands.run('exec sleep 1000', { background: true, timeoutMs: 0 });
  const first = await start();
  for (let count = 1; count < 256; ++count) await (await start()).disconnect();
  await assert.rejects(start(), /256 of the 256 commands/);
  await first.kill();
  await assert.rejects(first.wait());
  await eventually(() => own.commands.run('true').catch(() => false));
  await own.kill();
});

for (const role of ['cordon-sentry', 'cordon-gofer']) {
  test(`a crash of ${role} ends only its sandbox`, async () => {
    const others = server.roles().map(({ pid }) => pid);
    const crashes = await server.metric('cordon_sandboxes_crashed_total');
    const victim = await Sandbox.create();
    const command = await victim.commands.run('sleep 1000', { background: true });
    process.kill(server.roles().find(({ pid, name }) => name === role && !others.includes(pid)).pid, 'SIGKILL');
    await assert.rejects(command.wait());
    await eventually(async () => (await server.metric('cordon_sandboxes_crashed_total')) === crashes + 1);
    await assert.rejects(victim.getInfo(), SandboxNotFoundError);
    assert.match(server.log, new RegExp(`sandbox ${victim.sandboxId} has ended: .*SIGKILL`));
    assert.equal(await output(box, 'echo well'), 'well');
  });
}

test('a sentry that hangs holds up no other sandbox, and can be killed', async () => {
  const others = server.roles().map(({ pid }) => pid);
  const victim = await Sandbox.create();
  process.kill(server.roles().find(({ pid, name }) => name === 'cordon-sentry' && !others.includes(pid)).pid, 'SIGSTOP');
  const stuck = Promise.allSettled([victim.commands.run('true'), victim.files.list('/'), victim.getMetrics()]);
  await (await Sandbox.create()).kill();
  assert.equal(await output(box, 'echo well'), 'well');
  assert.equal(await victim.kill(), true);
  assert.deepEqual((await stuck).map(({ status }) => status), ['rejected', 'rejected', 'rejected']);
});

test('sandboxes leave no descriptor behind', async () => {
  const cycle = async () => {
    const own = await Sandbox.create();
    await own.runCode('true', { language: 'bash' });
    await own.files.watchDir('/tmp', () => {});
    await own.pty.create({ cols: 80, rows: 24, onData() {} });
    await own.commands.run('sleep 1000 &');
    await own.kill();
  };
  const count = () => require('node:fs').readdirSync(`/proc/${server.process.pid}/fd`).length;
  await cycle();
  await eventually(isQuiet);
  const before = count();
  for (let round = 0; round < 20; ++round) await cycle();
  await eventually(() => count() < before + 10);
});

test('/metrics is in the format of Prometheus', async () => {
  const reply = await server.fetch('/metrics');
  assert.equal(reply.headers.get('content-type'), 'text/plain; version=0.0.4');
  const family = /^# HELP (\w+) .+\n# TYPE \1 (counter|gauge)\n(\1(\{\w+="\w+"\})? \d+\n)+/gm;
  assert.equal((await reply.text()).replace(family, ''), '');
  assert.ok((await server.metric('cordon_replies_total{code="413"}')) > 0);
});
