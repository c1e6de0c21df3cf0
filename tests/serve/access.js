// Keys and tokens.
const assert = require('node:assert/strict');
const fs = require('node:fs');
const { test } = require('node:test');
const { AuthenticationError, Sandbox, SandboxNotFoundError } = require('@e2b/code-interpreter');
const { cordon, eventually, headersFor, ownServer, scratch, sharedServer } = require('./harness');

const server = sharedServer({ args: ['--spares', '0'] });
const listed = async (options) => (await Sandbox.list(options).nextItems()).map((info) => info.sandboxId);

test('it listens on the loopback, and only its owner can read its key', () => {
  assert.deepEqual(Object.keys(server.variables), ['E2B_API_URL', 'E2B_SANDBOX_URL', 'E2B_API_KEY']);
  assert.match(server.options.apiKey, /^e2b_[0-9a-f]{40}$/);
  assert.equal(server.keys('show', 'default'), server.options.apiKey);
  assert.equal(fs.statSync(`${server.state}/keys/default`).mode & 0o777, 0o600);
  assert.equal(fs.statSync(server.state).mode & 0o777, 0o700);
  const { stdout } = cordon(['serve'], { timeout: 2000 });
  assert.match(stdout, /^export E2B_API_URL=http:\/\/127\.0\.0\.1:7432$/m);
});

test('a wrong key opens nothing', async () => {
  const box = await Sandbox.create();
  const right = server.options.apiKey;
  for (const apiKey of [`e2b_${'0'.repeat(40)}`, right.slice(0, -1), `${right}0`, box.envdAccessToken]) {
    await assert.rejects(Sandbox.create({ apiKey }), AuthenticationError);
    await assert.rejects(Sandbox.kill(box.sandboxId, { apiKey }), AuthenticationError);
  }
  for (const path of ['/v2/sandboxes', `/sandboxes/${box.sandboxId}`, '/metrics', '/templates', '/files?path=/etc/passwd', '/']) {
    assert.equal(await server.status(path, { headers: {} }), 401, path);
  }
  assert.equal(await server.status('/healthz', { headers: {} }), 200);
  assert.equal(await server.status('/metrics', { headers: { authorization: `Bearer ${right}` } }), 200);
  assert.equal(await box.kill(), true);
});

test("a sandbox's tokens open no other", async () => {
  const [own, other] = await Promise.all([Sandbox.create(), Sandbox.create()]);
  const routes = [
    [49983, '/files?path=/etc/passwd'],
    [49983, '/process.Process/List', {}],
    [49983, '/filesystem.Filesystem/Stat', { path: '/' }],
    [49999, '/execute', { code: 'true', language: 'bash' }],
    [49999, '/contexts'],
  ];
  for (const [port, path, json] of routes) {
    const statusWith = (token) => server.status(path, { json, headers: { ...headersFor(own, port), 'x-access-token': token, 'e2b-traffic-access-token': token } });
    assert.equal(await statusWith(own.envdAccessToken), 200, path);
    assert.equal(await statusWith(own.trafficAccessToken), path === '/contexts' ? 200 : 401, path);
    for (const token of ['', other.envdAccessToken, other.trafficAccessToken, server.options.apiKey]) {
      assert.equal(await statusWith(token), 401, path);
    }
  }
  await Promise.all([own.kill(), other.kill()]);
});

test('each key has its own sandboxes, and its own quota', async () => {
  const team = { apiKey: server.keys('add', 'team', '--max-sandboxes', '2') };
  const ours = await Sandbox.create();
  const tries = await Promise.allSettled([1, 2, 3, 4].map(() => Sandbox.create(team)));
  const theirs = tries.flatMap(({ value }) => value ?? []);
  assert.equal(theirs.length, 2);
  await theirs[0].pause();
  await assert.rejects(Sandbox.create(team), { name: 'RateLimitError', message: /limit of 2 sandboxes/ });

  assert.deepEqual(await listed(), [ours.sandboxId]);
  assert.equal((await listed(team)).length, 2);
  for (const method of ['connect', 'getInfo', 'pause', 'getMetrics']) {
    await assert.rejects(Sandbox[method](ours.sandboxId, team), SandboxNotFoundError);
  }
  assert.equal(await Sandbox.kill(ours.sandboxId, team), false);
  for (const box of [ours, ...theirs]) assert.equal(await box.kill(), true);
  await (await Sandbox.create(team)).kill();
});

test("revoking a key stops its sandboxes, and a new key by that name gets their files", async () => {
  const old = { apiKey: server.keys('add', 'leaked') };
  const box = await Sandbox.create(old);
  await box.files.write('note', 'kept');
  const command = await box.commands.run('sleep 1000', { background: true });
  server.keys('revoke', 'leaked');
  await assert.rejects(command.wait());
  await eventually(() => server.roles().length === 0);
  await assert.rejects(listed(old), AuthenticationError);

  const renewed = await Sandbox.connect(box.sandboxId, { apiKey: server.keys('add', 'leaked') });
  assert.equal(await renewed.files.read('note'), 'kept');
  await assert.rejects(box.files.read('note'), AuthenticationError);

  server.keys('revoke', 'leaked');
  await assert.rejects(renewed.files.read('note'), AuthenticationError);
});

test('a request that was begun with a key ends with it', async () => {
  const apiKey = server.keys('add', 'slow');
  const box = await Sandbox.create({ apiKey, lifecycle: { onTimeout: 'pause', autoResume: true } });
  const head = `POST /sandboxes/${box.sandboxId}/connect HTTP/1.1\r\nx-api-key: ${apiKey}\r\nconnection: close\r\n`;
  const socket = await server.dial(`${head}content-length: 2\r\nexpect: 100-continue\r\n\r\n`);
  await require('node:events').once(socket, 'data');
  server.keys('revoke', 'slow');
  socket.write('{}');
  assert.match(String(await socket.toArray()), /^HTTP\/1.1 404/);
  assert.equal(await server.status('/', { headers: headersFor(box, 80) }), 502);
  assert.deepEqual(server.roles(), []);
});

test('the server has a quota too', async (t) => {
  const own = await ownServer(t, { args: ['--max-sandboxes', '1'] });
  const box = await Sandbox.create(own.options);
  await assert.rejects(Sandbox.create(own.options), { name: 'RateLimitError', message: /server has its limit of 1/ });
  await box.kill();
  await Sandbox.create(own.options);
});

test('cordon keys says what is wrong', () => {
  const refuses = (pattern, ...words) => {
    const { status, stdout, stderr } = cordon(['keys', '--state', server.state, ...words]);
    assert.deepEqual([status, stdout], [125, '']);
    assert.match(stderr, pattern);
  };
  refuses(/already; revoke it first/, 'add', 'default');
  refuses(/no key named 'other'/, 'revoke', 'other');
  for (const name of ['../sandboxes', '.hidden', 'a b', '']) refuses(/cannot name a key/, 'add', name);
  refuses(/expected list, add NAME/, 'remove', 'default');
  assert.equal(server.keys('show', 'default'), server.options.apiKey);

  const open = scratch();
  fs.chmodSync(open, 0o777);
  assert.match(cordon(['keys', '--state', open]).stderr, /anyone may write to/);
});
