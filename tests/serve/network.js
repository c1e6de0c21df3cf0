// What the operator grants, and what a client takes away.
const assert = require('node:assert/strict');
const fs = require('node:fs');
const net = require('node:net');
const { after, test } = require('node:test');
const { ALL_TRAFFIC, Sandbox } = require('e2b');
const { WORLD, collect, eventually, output, ownServer, sharedServer, sleep } = require('./harness');

// These addresses are on the loopback of the test's own network.
const PLACES = ['192.0.2.10', '192.0.2.20', 'site.test', '198.51.100.10', '10.1.2.3'];
fs.writeFileSync(`${WORLD}/hosts`, '203.0.113.10 site.test\n');
const outside = net.createServer((socket) => socket.on('error', () => {}).write('reached\n')).listen(7, '0.0.0.0').unref();
after(() => outside.close());

const server = sharedServer({
  config: `
    [templates.some]
    allow-net = ["192.0.2.0/24", "site.test"]
    [templates.open]
    network = "open"`,
});

const reachable = async (box) => {
  const probe = `for at in ${PLACES.join(' ')}; do (echo hello >&3; head -1 <&3) 3<>/dev/tcp/$at/7 | sed "s/reached/$at/"; done`;
  return (await output(box, probe)).split('\n').filter(Boolean);
};
const reachableFrom = async (template, options) => {
  await sleep(300); // For a spare one to be there.
  const box = await Sandbox.create(template, options);
  return reachable(box).finally(() => box.kill());
};

test('there is no network unless the operator grants it', async () => {
  assert.deepEqual(await reachableFrom('base', { allowInternetAccess: true, network: { allowOut: [ALL_TRAFFIC] } }), []);
  assert.deepEqual(await reachableFrom('some'), PLACES.slice(0, 3));
  assert.deepEqual(await reachableFrom('open'), PLACES.slice(0, 4));
});

test('a client can narrow it', async () => {
  assert.deepEqual(await reachableFrom('open', { allowInternetAccess: false }), []);
  assert.deepEqual(await reachableFrom('some', { network: { denyOut: ['192.0.2.20', '203.0.113.0/24'] } }), ['192.0.2.10']);
  assert.deepEqual(await reachableFrom('open', { network: { denyOut: [ALL_TRAFFIC], allowOut: ['*.test'] } }), ['site.test']);
  assert.deepEqual(await reachableFrom('open', { network: { allowOut: ['192.0.2.20'] } }), ['192.0.2.20']);
  await assert.rejects(Sandbox.create('open', { network: { denyOut: ['site.test'] } }), /denyOut 'site.test'/);
});

test('but never widen it', async () => {
  const network = { denyOut: [ALL_TRAFFIC], allowOut: PLACES };
  assert.deepEqual(await reachableFrom('some', { network }), PLACES.slice(0, 3));
  assert.deepEqual(await reachableFrom('open', { network }), PLACES.slice(0, 4));
  assert.deepEqual(await reachableFrom('open', { network: { allowOut: [ALL_TRAFFIC] } }), PLACES.slice(0, 4));
  assert.match(server.log, /sandbox \w+: .*198\.51\.100\.10/);
});

test('a name that is taken away is not even looked up', async () => {
  for (const [allowInternetAccess, status] of [[true, '0'], [false, '2']]) {
    const box = await Sandbox.create('some', { allowInternetAccess });
    assert.equal(await output(box, 'getent hosts site.test >/dev/null; echo $?'), status);
  }
});

test("a client's rules do not lead round the operator's proxy", async (t) => {
  const asked = [];
  const proxy = require('node:http').createServer().on('connect', ({ url }, socket) => {
    asked.push(url);
    socket.on('error', () => {}).end('HTTP/1.1 200 OK\r\n\r\nproxied\n');
  });
  t.after(() => proxy.close());
  await require('node:events').once(proxy.listen(0, '127.0.0.1'), 'listening');
  const variables = { HTTPS_PROXY: `http://127.0.0.1:${proxy.address().port}` };
  const own = await ownServer(t, { config: '[templates.base]\nallow-net = ["site.test"]', variables });
  const through = async (denyOut) => reachable(await Sandbox.create({ ...own.options, network: { denyOut } }));
  assert.deepEqual(await through([]), ['proxied']);
  assert.deepEqual(await through(['192.0.2.1']), ['proxied']);
  assert.deepEqual(await through(['203.0.113.10']), []);
  assert.deepEqual(asked, ['site.test:7', '203.0.113.10:7']);
});

test('new rules end what is open, and outlast the processes', async () => {
  const box = await Sandbox.create('some');
  const onStdout = collect();
  const open = await box.commands.run('cat </dev/tcp/192.0.2.20/7; true', { background: true, onStdout });
  await eventually(() => onStdout.text);
  await box.updateNetwork({ denyOut: [ALL_TRAFFIC], allowOut: ['192.0.2.10', '198.51.100.10'] });
  await open.wait();
  assert.deepEqual(await reachable(box), ['192.0.2.10']);
  await assert.rejects(box.updateNetwork({ allowOut: ['two words'] }));

  await box.pause({ keepMemory: false });
  await box.connect();
  assert.deepEqual(await reachable(box), ['192.0.2.10']);
  assert.deepEqual((await box.getInfo()).network.denyOut, [ALL_TRAFFIC]);
  await box.updateNetwork({});
  assert.deepEqual(await reachable(box), PLACES.slice(0, 3));
});
