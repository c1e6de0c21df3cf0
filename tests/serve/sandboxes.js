// The lives of sandboxes.
const assert = require('node:assert/strict');
const fs = require('node:fs');
const { test } = require('node:test');
const { Sandbox, SandboxNotFoundError, Template } = require('e2b');
const { eventually, output, ownServer, sharedServer, sleep } = require('./harness');

const server = sharedServer({ args: ['--spares', '0'] });

const idsOf = async (options) => {
  const ids = [];
  for (const pages = Sandbox.list(options); pages.hasNext; ) {
    ids.push((await pages.nextItems()).map((info) => info.sandboxId));
  }
  return ids;
};
const stateOf = async (box) => (await box.getInfo()).state;

test('create, connect, info and kill', async () => {
  const box = await Sandbox.create({ metadata: { job: 'one' }, envs: { GREETING: 'hello' }, timeoutMs: 100e3 });
  const info = await box.getInfo();
  assert.deepEqual([info.state, info.templateId, info.metadata], ['running', 'base', { job: 'one' }]);
  assert.ok(Math.abs(info.endAt - info.startedAt - 100e3) < 30e3);
  assert.ok(info.cpuCount >= 1 && info.memoryMB > 0);

  const again = await Sandbox.connect(box.sandboxId);
  assert.equal(await output(again, 'echo $GREETING $E2B_SANDBOX_ID'), `hello ${box.sandboxId}`);
  assert.ok(await box.isRunning());

  assert.equal(await box.kill(), true);
  assert.equal(await box.kill(), false);
  assert.equal(await box.isRunning(), false);
  await assert.rejects(box.getInfo(), SandboxNotFoundError);
  await assert.rejects(Sandbox.connect(box.sandboxId), SandboxNotFoundError);
  await assert.rejects(box.commands.run('true'));
  assert.deepEqual(server.roles(), []);
  assert.deepEqual(fs.readdirSync(`${server.state}/sandboxes`), []);
});

test('a sandbox has nothing of the operator, or of another sandbox', async () => {
  const [one, other] = await Promise.all([Sandbox.create(), Sandbox.create()]);
  assert.equal(await output(one, 'id -un; pwd; echo $HOME "[$A_SECRET]"'), 'user\n/home/user\n/home/user []');
  await one.commands.run('echo mine | tee /tmp/mark /usr/mark ~user/mark', { user: 'root' });
  const look = `ls /tmp/mark /usr/mark ~/mark ${server.state} 2>/dev/null || true`;
  assert.equal((await output(one, look)).split('\n').length, 3);
  assert.equal(await output(other, look), '');
  assert.ok(!fs.existsSync('/usr/mark'));
  await Promise.all([one.kill(), other.kill()]);
});

test('lists have filters and pages', async () => {
  const boxes = [];
  for (let index = 0; index < 5; ++index) {
    const metadata = { 'a b&c': `${index % 2}=%20+é`, all: 'yes' };
    boxes.push(await Sandbox.create(index === 4 ? 'code-interpreter-v1' : 'base', { metadata }));
  }
  const ids = boxes.map((box) => box.sandboxId);
  await boxes[1].pause();
  assert.deepEqual(await idsOf({ limit: 2 }), [[ids[4], ids[3]], [ids[2], ids[1]], [ids[0]]]);
  assert.deepEqual(await idsOf({ limit: 5, order: 'asc' }), [ids]);
  const matching = async (query) => (await idsOf({ query, order: 'asc' })).flat();
  assert.deepEqual(await matching({ metadata: { 'a b&c': '1=%20+é', all: 'yes' } }), [ids[1], ids[3]]);
  assert.deepEqual(await matching({ metadata: { all: 'no' } }), []);
  assert.deepEqual(await matching({ state: ['paused'] }), [ids[1]]);
  assert.deepEqual(await matching({ state: ['running', 'paused'] }), ids);
  assert.deepEqual(await matching({ template: 'code-interpreter-v1' }), [ids[4]]);
  assert.deepEqual(await matching({ startedAfter: (await boxes[3].getInfo()).startedAt }), ids.slice(3));
  for (const query of ['limit=0', 'limit=101', 'state=asleep', 'order=up', 'startedAfter=noon']) {
    assert.equal(await server.status(`/v2/sandboxes?${query}`), 400, query);
  }
  await Promise.all(boxes.map((box) => box.kill()));
});

test('a time-out kills, and can be moved either way', async () => {
  const box = await Sandbox.create({ timeoutMs: 60e3 });
  await box.setTimeout(600e3);
  await Sandbox.connect(box.sandboxId, { timeoutMs: 1e3 });
  assert.ok((await box.getInfo()).endAt - Date.now() > 500e3);
  const command = await box.commands.run('sleep 1000', { background: true });
  await box.setTimeout(1e3);
  await assert.rejects(command.wait());
  await eventually(() => server.roles().length === 0);
  await assert.rejects(box.getInfo(), SandboxNotFoundError);
});

test('a paused sandbox does nothing, and then goes on', async () => {
  const box = await Sandbox.create();
  const loop = 'while :; do date +%s%3N >>beats; sleep 0.05; done';
  const { pid } = await box.commands.run(loop, { background: true }).then((c) => (c.disconnect(), c));
  await eventually(() => box.files.exists('beats'));
  assert.equal(await box.pause(), true);
  assert.equal(await box.pause(), false);
  const paused = Date.now();
  assert.equal(await stateOf(box), 'paused');
  assert.equal(await box.isRunning(), false);
  await assert.rejects(box.files.read('beats'), /paused/);
  await sleep(1500);

  const resumed = Date.now();
  await box.connect();
  const beats = async () => (await box.files.read('beats')).trim().split('\n').map(Number);
  await eventually(async () => (await beats()).at(-1) > resumed);
  assert.deepEqual((await beats()).filter((time) => time > paused + 500 && time < resumed), []);
  assert.deepEqual((await box.commands.list()).map((process) => process.pid), [pid]);

  await box.setTimeout(100e3);
  await box.pause({ keepMemory: false });
  assert.deepEqual(server.roles(), []);
  await box.connect();
  assert.ok((await box.getInfo()).endAt - Date.now() > 200e3);
  assert.deepEqual(await box.commands.list(), []);
  assert.ok((await beats()).at(-1) > resumed);
  await box.kill();
});

test('it can pause at its time-out, and resume when it is used', async () => {
  const box = await Sandbox.create({ lifecycle: { onTimeout: 'pause', autoResume: true } });
  await box.files.write('note', 'kept');
  await box.setTimeout(1e3);
  await eventually(async () => (await stateOf(box)) === 'paused');
  assert.equal(await output(box, 'cat note'), 'kept');
  assert.equal(await stateOf(box), 'running');
  await box.kill();
});

test('a paused sandbox expires', async (t) => {
  const own = await ownServer(t, { args: ['--keep-paused', '1s', '--spares', '0'] });
  const box = await Sandbox.create(own.options);
  await box.pause();
  await eventually(() => fs.readdirSync(`${own.state}/sandboxes`).length === 0);
  await assert.rejects(box.connect(), SandboxNotFoundError);
});

test('--spares says how many are ready, and a create that is refused takes none', async (t) => {
  const own = await ownServer(t, { args: ['--spares', '3'] });
  const stored = () => fs.readdirSync(`${own.state}/sandboxes`);
  await Sandbox.create(own.options);
  const before = await eventually(() => stored().length === 4 && stored());
  const apiKey = own.keys('add', 'scraper', '--max-sandboxes', '0');
  assert.equal(await own.status('/metrics', { headers: { 'x-api-key': apiKey } }), 200);
  await assert.rejects(Sandbox.create({ ...own.options, apiKey }), /limit of 0/);
  assert.deepEqual(stored(), before);
});

test('a template that is in use has one sandbox ready', async (t) => {
  const own = await ownServer(t);
  const known = new Set([(await Sandbox.create(own.options)).sandboxId]);
  const stored = () => fs.readdirSync(`${own.state}/sandboxes`);
  // It is ready a moment after it appears, and until then a sandbox is started afresh.
  const box = await eventually(async () => {
    const spare = await eventually(() => stored().find((id) => !known.has(id)));
    await sleep(200);
    assert.equal(await own.status(`/sandboxes/${spare}`), 404);
    const next = await Sandbox.create({ ...own.options, envs: { A: 'b' } });
    known.add(next.sandboxId);
    return next.sandboxId === spare && next;
  });
  assert.equal(await output(box, 'echo $A $E2B_SANDBOX_ID $USER'), `b ${box.sandboxId} user`);
  await eventually(() => stored().length === known.size + 1);
  assert.equal(await own.stop(), 0);
  assert.deepEqual(stored().sort(), [...known].sort());
});

test('metrics follow what it does', async () => {
  const box = await Sandbox.create();
  const [first] = await box.getMetrics();
  await box.commands.run('head -c 20000000 /dev/zero >big; timeout 1 sh -c "while :; do :; done" || true');
  const samples = await box.getMetrics();
  assert.equal(samples.length, 2);
  assert.ok(samples[1].cpuUsedPct > 0 && samples[1].cpuUsedPct <= 100, JSON.stringify(samples));
  assert.ok(samples[1].diskUsed - first.diskUsed >= 20e6 && first.diskTotal > 20e6, JSON.stringify(samples));
  assert.ok(first.memUsed > 0 && first.memUsed < first.memTotal);
  assert.deepEqual(await box.getMetrics({ end: new Date(1e6) }), []);
  await box.kill();
});

test('what is not offered says so', async () => {
  const box = await Sandbox.create();
  const refused = /does not offer/;
  await assert.rejects(box.createSnapshot(), refused);
  await assert.rejects(box.fork(), refused);
  await assert.rejects(Template.build(Template().fromImage('debian'), 'mine'), refused);
  await assert.rejects(Sandbox.create({ volumeMounts: { '/data': 'volume' } }), refused);
  await assert.rejects(Sandbox.create({ network: { egressProxy: { address: 'proxy.test:1080' } } }), refused);
  await assert.rejects(Sandbox.create('other'), /no template 'other'; this server has base, code-interpreter-v1/);
  await box.kill();
});

test("the routes of E2B's SDK for Python answer too", async () => {
  const created = await server.fetch('/sandboxes', { json: { templateID: 'base', timeout: 60, secure: true } });
  assert.equal(created.status, 201);
  const { sandboxID } = await created.json();
  assert.equal(await server.status(`/sandboxes/${sandboxID}/connect`, { json: { timeout: 60 } }), 200);
  const detail = await (await server.fetch(`/sandboxes/${sandboxID}`)).json();
  const needed = 'templateID clientID envdVersion startedAt endAt cpuCount memoryMB diskSizeMB state';
  assert.deepEqual(needed.split(' ').filter((name) => !(name in detail)), []);
  assert.equal(await server.status(`/sandboxes/${sandboxID}`, { method: 'DELETE' }), 204);
});
