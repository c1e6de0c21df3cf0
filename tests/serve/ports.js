// Ports inside, through getHost.
const assert = require('node:assert/strict');
const { randomBytes } = require('node:crypto');
const { once } = require('node:events');
const fs = require('node:fs');
const { before, test } = require('node:test');
const { Sandbox } = require('e2b');
const { WebSocket } = require('undici');
const { WORLD, collect, eventually, sharedServer } = require('./harness');

const server = sharedServer();

// As a resolver that knows *.localhost would have it.
function urlOf(box, port) {
  const url = new URL(`http://${box.getHost(port)}`);
  fs.appendFileSync(`${WORLD}/hosts`, `127.0.0.1 ${url.hostname}\n`);
  return url.origin;
}

async function serving(address, options) {
  const box = await Sandbox.create(options);
  await box.files.write('server.js', fs.readFileSync(`${__dirname}/port-server.js`));
  const onStdout = collect();
  const command = await box.commands.run(`node server.js ${address}`, { background: true, timeoutMs: 0, onStdout });
  await eventually(() => onStdout.text);
  await command.disconnect();
  return box;
}

let box;
let url;
before(async () => {
  box = await server.started.then(() => serving('127.0.0.1'));
  url = urlOf(box, 3000);
});

test('requests and replies pass', async () => {
  const reply = await fetch(`${url}/healthz?a=%20`, { method: 'PUT', headers: { 'x-own': 'kept' } });
  assert.deepEqual(reply.headers.getSetCookie(), ['a=1', 'b=2']);
  const seen = await reply.json();
  assert.deepEqual([seen.method, seen.url, seen.headers['x-own'], seen.headers.host], ['PUT', '/healthz?a=%20', 'kept', box.getHost(3000)]);

  const bytes = randomBytes(30e6);
  for (const body of [bytes, new Blob([bytes]).stream()]) {
    const echo = await fetch(`${url}/echo`, { method: 'POST', body, duplex: 'half' });
    assert.ok(bytes.equals(Buffer.from(await echo.arrayBuffer())));
  }
  const early = `POST /early HTTP/1.1\r\nhost: ${box.getHost(3000)}\r\ncontent-length: 9000000\r\n\r\n${'x'.repeat(50e3)}`;
  assert.match(await server.converse(early), /^HTTP\/1.1 413/);
  assert.equal((await fetch(url, { method: 'HEAD' })).status, 200);
  const old = await fetch(`${url}/to-the-end`);
  assert.deepEqual([old.status, await old.text()], [418, 'all of it']);
});

test('a reply streams, and ends when the client goes', async () => {
  const reader = (await fetch(`${url}/events`)).body.getReader();
  assert.equal(Buffer.from((await reader.read()).value).toString(), 'first');
  await reader.cancel();
  await eventually(async () => (await server.metric('cordon_open_requests')) === 1);
});

test('WebSockets', async () => {
  const socket = new WebSocket(url.replace('http', 'ws'));
  await once(socket, 'open');
  for (const word of ['one', 'two']) {
    socket.send(word);
    assert.equal((await once(socket, 'message'))[0].data, word);
  }
  socket.close(1000);
  assert.equal((await once(socket, 'close'))[0].code, 1000);
});

test('a guest can neither see nor answer the next request on the connection', async () => {
  const said = await server.converse(
    `GET /two-replies HTTP/1.1\r\nhost: ${box.getHost(3000)}\r\n\r\nGET /healthz HTTP/1.1\r\nconnection: close\r\n\r\n`,
  );
  assert.match(said, /\r\n\r\noneHTTP\/1.1 200 OK\r\n.*\r\n\r\nok\n$/s);
  assert.doesNotMatch(said, /forged/);
});

test('a port that is closed, or makes no sense, is a 502', async () => {
  const closed = await fetch(urlOf(box, 3001));
  assert.equal(closed.status, 502);
  assert.match((await closed.json()).message, /port 3001 of the sandbox: Connection refused/);
  assert.equal((await fetch(`${url}/nonsense`)).status, 502);
  assert.match(await (await fetch(`${url}/endless-head`)).text(), /headers are over 16 KiB/);
  assert.equal((await fetch(urlOf(box, server.port))).status, 502);
  assert.equal((await fetch(`${urlOf(box, 49983)}/files?path=/etc/passwd`)).status, 401);
});

test("a guest's server gets X-Access-Token, unless it is the sandbox's", async () => {
  const seen = async (token) => (await (await fetch(urlOf(box, 3000), { headers: { 'x-access-token': token } })).text()).includes(token);
  assert.deepEqual([await seen('of-the-app'), await seen(box.envdAccessToken)], [true, false]);
});

test("private ports need that sandbox's token, which the guest does not get", async () => {
  const hidden = await serving('::1', { network: { allowPublicTraffic: false } });
  const get = (token) => fetch(urlOf(hidden, 3000), { headers: { 'e2b-traffic-access-token': token } });
  assert.equal((await get('')).status, 403);
  assert.equal((await get(box.trafficAccessToken)).status, 403);
  const seen = await (await get(hidden.trafficAccessToken)).text();
  assert.ok(seen.includes('"method":"GET"') && !seen.includes(hidden.trafficAccessToken));
  await hidden.pause();
  assert.equal((await get(hidden.trafficAccessToken)).status, 502);
});
