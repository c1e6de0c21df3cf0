// What outlives the server.
const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const { test } = require('node:test');
const { Sandbox, SandboxNotFoundError } = require('e2b');
const { collect, cordon, eventually, output, ownServer, scratch, sleep } = require('./harness');

const CHANGE = `echo note >note; ln note twin; ln -s note link; mkdir -m 700 private; { head -c 3000000 /dev/zero; echo; echo 500000; } >/tmp/large
  chown 7:8 /tmp/large; echo '# mine' >>/etc/passwd; rm /etc/profile`;
const SURVEY = `cat link; stat -c '%n %u:%g %a %h' note private /tmp/large; tail -qn1 /tmp/large /etc/passwd
  test -e /etc/profile || echo removed; echo $KEPT`;
const SURVEYED = 'note\nnote 0:0 644 2\nprivate 0:0 700 2\n/tmp/large 7:8 644 1\n500000\n# mine\nremoved\nvariable';
const AS_ROOT = { user: 'root', cwd: '/home/user' };

test("after SIGKILL, a paused sandbox has its files, and a running one has gone", async (t) => {
  const server = await ownServer(t);
  const paused = await Sandbox.create({ ...server.options, envs: { KEPT: 'variable' }, metadata: { a: 'b' } });
  const running = await Sandbox.create(server.options);
  await paused.commands.run(CHANGE, AS_ROOT);
  assert.equal(await output(paused, SURVEY, AS_ROOT), SURVEYED);
  await (await paused.commands.run('sleep 1000', { background: true })).disconnect();
  await paused.pause();

  const roles = server.roles();
  assert.ok(roles.length >= 4);
  const { apiKey } = server.options;
  await server.stop('SIGKILL');
  const isAlive = ({ pid }) => fs.existsSync(`/proc/${pid}/fd/0`);
  await eventually(() => !roles.some(isAlive));

  for (const round of [1, 2]) {
    await server.start();
    assert.equal(server.options.apiKey, apiKey);
    const listed = await Sandbox.list(server.options).nextItems();
    assert.deepEqual(listed.map((info) => [info.sandboxId, info.state, info.metadata]), [[paused.sandboxId, 'paused', { a: 'b' }]]);
    assert.deepEqual(fs.readdirSync(`${server.state}/sandboxes`), [paused.sandboxId]);
    await assert.rejects(Sandbox.connect(running.sandboxId, server.options), SandboxNotFoundError);
    const resumed = await Sandbox.connect(paused.sandboxId, server.options);
    assert.equal(await output(resumed, SURVEY, AS_ROOT), SURVEYED);
    assert.deepEqual(await resumed.commands.list(), []);
    assert.equal(await output(resumed, 'echo >>rounds; wc -l <rounds'), String(round));
    await server.stop('SIGKILL');
  }
});

test('SIGTERM lets a request finish, and keeps every sandbox', async (t) => {
  const server = await ownServer(t);
  const box = await Sandbox.create(server.options);
  const onStdout = collect();
  const command = box.commands.run('echo begun; sleep 2; echo finished | tee note', { onStdout });
  await eventually(() => onStdout.text);
  const stopped = server.stop();
  await eventually(() => server.status('/healthz').then(() => false, () => true));
  assert.equal((await command).stdout, 'begun\nfinished\n');
  assert.equal(await stopped, 0);

  await server.start();
  const again = await Sandbox.connect(box.sandboxId, server.options);
  assert.equal(await again.files.read('note'), 'finished\n');

  const endless = await again.commands.run('sleep 1000', { background: true });
  server.process.kill('SIGTERM');
  await eventually(() => server.status('/healthz').then(() => false, () => true));
  assert.equal(await server.stop('SIGINT'), 0);
  await assert.rejects(endless.wait());
});

test('SIGHUP does too', async (t) => {
  const server = await ownServer(t);
  const box = await Sandbox.create(server.options);
  await box.files.write('note', 'kept');
  assert.equal(await server.stop('SIGHUP'), 0);
  await server.start();
  assert.equal(await (await Sandbox.connect(box.sandboxId, server.options)).files.read('note'), 'kept');
});

test("a sandbox's user keeps its id when the root gives that to another", async (t) => {
  const root = scratch();
  fs.chmodSync(root, 0o755);
  fs.mkdirSync(`${root}/etc`);
  fs.writeFileSync(`${root}/etc/group`, 'root:x:0:\n');
  const config = `[templates.base]\nrootfs = "${root}"`;
  const server = await ownServer(t, { config });
  const { sandboxId } = await Sandbox.create(server.options);
  await server.stop();
  fs.appendFileSync(`${root}/etc/group`, 'later:x:1000:\n');
  await server.start({ config });
  for (const box of [await Sandbox.connect(sandboxId, server.options), await Sandbox.create(server.options)]) {
    await box.files.write('note', '');
    assert.equal((await box.files.getInfo('note')).owner, 'user');
  }
});

test('a sandbox expires by the setting of today, and not while its template is missing', async (t) => {
  const config = '[templates.special]';
  const keep = (time) => ['--spares', '0', '--keep-paused', time];
  const server = await ownServer(t, { config, args: keep('1s') });
  const [special, plain] = await Promise.all(['special', 'base'].map((name) => Sandbox.create(name, server.options)));
  const statuses = () => Promise.all([special, plain].map((box) => server.status(`/sandboxes/${box.sandboxId}`)));
  await server.stop();
  await sleep(1100);
  await server.start({ config, args: keep('1h') });
  assert.deepEqual(await statuses(), [200, 200]);
  await server.stop();
  await server.start({ args: keep('1s') });
  assert.deepEqual(await statuses(), [200, 404]);
  await eventually(() => server.log.includes(`${plain.sandboxId} has expired`));
});

test('what has been paused outlives a crash, and the limit of its template', async (t) => {
  const server = await ownServer(t, { config: '[templates.brief]\ntimeout = "8s"', args: ['--spares', '0'] });
  for (const name of ['base', 'brief']) {
    const box = await Sandbox.create(name, server.options);
    await box.files.write('note', 'kept');
    await box.pause();
    await box.connect();
    if (name === 'base') process.kill(server.roles().find((role) => role.name === 'cordon-gofer').pid, 'SIGKILL');
    await eventually(async () => (await box.getInfo()).state === 'paused');
    await box.connect();
    assert.equal(await box.files.read('note'), 'kept');
  }
});

test('a full disk loses no sandbox', { skip: process.getuid() !== 0 }, async (t) => {
  const disk = scratch();
  execFileSync('mount', ['--no-mtab', '-t', 'tmpfs', '-o', 'size=4m', 'none', disk]);
  const server = await ownServer(t, { state: `${disk}/state`, args: ['--spares', '0'] });
  const box = await Sandbox.create(server.options);
  await box.files.write('note', 'kept');
  await assert.rejects(box.commands.run('cat /dev/zero >large'), { exitCode: 1 });
  assert.throws(() => fs.writeFileSync(`${disk}/other`, Buffer.alloc(4e6)), /ENOSPC/);
  await server.stop();
  fs.rmSync(`${disk}/other`);
  execFileSync('mount', ['--no-mtab', '-o', 'remount,size=8m', disk]);
  await server.start();
  assert.equal(await (await Sandbox.connect(box.sandboxId, server.options)).files.read('note'), 'kept');
});

test('what it cannot use, it keeps', async (t) => {
  const config = '[templates.special]';
  const server = await ownServer(t, { config });
  const boxes = await Promise.all(['special', 'base', 'base'].map((name) => Sandbox.create(name, server.options)));
  for (const box of boxes) await box.files.write('note', 'kept');
  assert.match(cordon(['serve', '--listen', '0', '--state', server.state]).stderr, /another server is using/);
  await server.stop();

  const [later, damaged] = boxes.slice(1).map((box) => `${server.state}/sandboxes/${box.sandboxId}/sandbox.json`);
  const texts = [later, damaged].map((path) => fs.readFileSync(path, 'utf8'));
  fs.writeFileSync(later, texts[0].replace('"format": 1', '"format": 2'));
  fs.writeFileSync(damaged, texts[1].slice(0, 50));
  await server.start();
  await assert.rejects(Sandbox.connect(boxes[0].sandboxId, server.options), /no longer has the template 'special'/);
  await server.stop();
  assert.match(server.log, /is left out: .* is not of format 1/);
  assert.match(server.log, /is left out: .* is not valid JSON/);

  [later, damaged].forEach((path, index) => fs.writeFileSync(path, texts[index]));
  await server.start({ config });
  for (const { sandboxId } of boxes) assert.equal(await (await Sandbox.connect(sandboxId, server.options)).files.read('note'), 'kept');
});

// The archive was written by the first release, and is never to be made anew. It was paused in the
// far future, so that it never expires.
test('state of format 1 opens whole', async (t) => {
  const state = scratch();
  execFileSync('tar', ['-xf', `${__dirname}/state-format-1.tar.xz`, '--no-same-owner', '-C', state]);
  const server = await ownServer(t, { state });
  assert.equal(server.options.apiKey, `e2b_${'0'.repeat(40)}`);
  assert.match(server.keys('list'), /^default +3$/m);
  const [{ sandboxId, metadata }] = await Sandbox.list(server.options).nextItems();
  assert.deepEqual(metadata, { a: 'b' });
  const box = await Sandbox.connect(sandboxId, server.options);
  assert.equal(await output(box, SURVEY, AS_ROOT), SURVEYED);
  assert.equal(await output(box, 'id -u; touch new'), '1001');
  const { network, lifecycle } = await box.getInfo();
  assert.deepEqual([network.allowOut, network.denyOut, network.allowPublicTraffic, lifecycle], [['site.test'], ['0.0.0.0/0'], false, { onTimeout: 'pause', autoResume: true }]);
});
