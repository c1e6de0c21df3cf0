// Files, as the guest sees them.
const assert = require('node:assert/strict');
const { createHash, randomBytes } = require('node:crypto');
const { before, test } = require('node:test');
const { FileNotFoundError, Sandbox } = require('e2b');
const { eventually, headersFor, output, sharedServer } = require('./harness');

const server = sharedServer();
let box;
before(async () => (box = await server.started.then(() => Sandbox.create())));

const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');
const call = async (method, json) =>
  (await server.fetch(`/filesystem.Filesystem/${method}`, { headers: headersFor(box), json })).json();

test('what is written is what the guest reads, and the other way', async () => {
  const written = await box.files.write('new/dir/note', 'héllo');
  assert.deepEqual([written.name, written.type, written.path], ['note', 'file', '/home/user/new/dir/note']);
  assert.equal(await output(box, 'cat new/dir/note; stat -c " %U %a" new new/dir/note'), 'héllo user 755\n user 644');
  await box.commands.run('chmod 700 new/dir/note; ln new/dir/note twin; echo made >/tmp/made');
  await box.files.write('twin', 'ho');
  assert.equal(await output(box, 'cat new/dir/note; stat -c " %a" twin'), 'ho 700');
  assert.equal(await box.files.read('/tmp/made'), 'made\n');
  await box.files.write('empty', '');
  assert.equal(await box.files.read('~/empty'), '');
  assert.match(await box.files.read('/proc/version'), /^Linux/);
});

test('bytes, streams, gzip and many files at once', async () => {
  const bytes = randomBytes(3e6);
  await box.files.write('plain', bytes);
  await box.files.write('streamed', new Blob([bytes]).stream());
  await box.files.write('zipped', bytes, { gzip: true });
  const odd = 'odd/a "b"; c=%41\\d\né';
  await box.files.write([{ path: odd, data: bytes }, { path: '/tmp/second', data: '\r\n--' }]);
  for (const path of ['plain', 'streamed', 'zipped', odd]) {
    assert.equal(digest(await box.files.read(path, { format: 'bytes' })), digest(bytes), path);
  }
  assert.equal(await output(box, 'sha256sum <streamed; od -An -c /tmp/second'), `${digest(bytes)}  -\n  \\r  \\n   -   -`);
  const stream = await box.files.read('plain', { format: 'stream' });
  assert.equal(digest(Buffer.from(await new Response(stream).arrayBuffer())), digest(bytes));
});

test('list, stat, move and remove', async () => {
  assert.equal(await box.files.makeDir('tree/inner'), true);
  assert.equal(await box.files.makeDir('tree/inner'), false);
  await box.commands.run('cd tree; printf 123 >inner/file; touch -d @1000000000 inner/file; ln -s inner link');
  await assert.rejects(box.files.makeDir('tree/inner/file'), /Not a directory/);
  const listed = async (depth) => (await box.files.list('tree', { depth })).map((e) => `${e.type} ${e.path.slice(11)}`);
  assert.deepEqual(await listed(1), ['dir tree/inner', 'dir tree/link']);
  assert.deepEqual(await listed(3), ['dir tree/inner', 'file tree/inner/file', 'dir tree/link']);

  const info = await box.files.getInfo('tree/inner/file');
  assert.deepEqual(
    [info.name, info.size, info.mode, info.permissions, info.owner, info.group, Number(info.modifiedTime)],
    ['file', 3, 0o644, '-rw-r--r--', 'user', 'user', 1e12],
  );
  assert.equal((await box.files.getInfo('tree/link')).symlinkTarget, 'inner');

  assert.equal((await box.files.rename('tree/inner/file', 'tree/other/moved')).path, '/home/user/tree/other/moved');
  assert.equal(await box.files.exists('tree/inner/file'), false);
  await box.files.remove('tree/link');
  assert.equal(await box.files.exists('tree/inner'), true);
  await box.files.remove('tree');
  assert.equal(await box.files.exists('tree'), false);
  await assert.rejects(box.files.remove(''), /no path/);
  for (const method of ['read', 'list', 'getInfo']) await assert.rejects(box.files[method]('tree'), FileNotFoundError);
});

test("the user's rights and the guest's view apply", async () => {
  await assert.rejects(box.files.write('/etc/mark', 'x'), /Permission denied/);
  await box.files.write('/etc/mark', 'x', { user: 'root' });
  await box.commands.run('chmod 600 /etc/mark', { user: 'root' });
  await assert.rejects(box.files.read('/etc/mark'), /Permission denied/);
  assert.equal(await box.files.read('/etc/mark', { user: 'root' }), 'x');

  await box.commands.run(`ln -s ${server.state}/keys/default key; mkfifo fifo`);
  for (const path of ['key', `../../..${server.state}/keys/default`, '/etc/shadow']) {
    await assert.rejects(box.files.read(path, { user: 'root' }), FileNotFoundError);
  }
  for (const path of ['fifo', '/dev/zero', '/tmp', 'a\0b']) await assert.rejects(box.files.read(path), { name: 'InvalidArgumentError' });
});

test("every file of the kernel's own can be asked for", async () => {
  const sleeper = await box.commands.run('sleep 1000', { background: true });
  for (const user of ['user', 'root']) {
    for (const [top, depth] of [['/proc', 2], ['/proc/self/', 2], ['/proc/thread-self/', 1], ['/dev', 2], ['/sys', 9]]) {
      const entries = await box.files.list(top, { depth, user }).catch(() => []);
      assert.ok(entries.length > 0 || top.includes('self'), top);
      for (const { path } of entries) {
        const status = await server.status(`/files?username=${user}&path=${path}`, { headers: headersFor(box) });
        assert.notEqual(status, 502, `${path}: ${server.log}`);
      }
    }
  }
  assert.equal(await sleeper.kill(), true);
});

test('an upload that is cut short changes nothing', async () => {
  await box.files.write('old', 'as it was');
  const headers = Object.entries(headersFor(box)).map((pair) => `${pair.join(': ')}\r\n`).join('');
  for (const path of ['old', 'fresh']) {
    const socket = await server.dial(`POST /files?path=${path} HTTP/1.1\r\n${headers}content-length: 900000\r\n\r\n`);
    await socket.end(randomBytes(500e3)).toArray();
  }
  assert.equal(await box.files.exists('fresh'), false);
  const zipped = { ...headersFor(box), 'content-encoding': 'gzip' };
  const body = require('node:zlib').gzipSync(randomBytes(500e3)).subarray(0, -9);
  assert.equal(await server.status('/files?path=old', { method: 'POST', headers: zipped, body }), 400);
  assert.equal(await box.files.read('old'), 'as it was');
});

test('an upload shows only once it is whole, and its failure spares a retry', async () => {
  const headers = Object.entries(headersFor(box)).map((pair) => `${pair.join(': ')}\r\n`).join('');
  const events = [];
  await box.files.makeDir('uploads');
  const watch = await box.files.watchDir('uploads', ({ type, name }) => void events.push(`${type} ${name}`));
  const begin = async () => {
    const socket = await server.dial(`POST /files?path=uploads/f HTTP/1.1\r\n${headers}content-length: 6\r\nconnection: close\r\nexpect: 100-continue\r\n\r\n`);
    await require('node:events').once(socket, 'readable');
    socket.write('abc');
    return socket;
  };
  const [failing, slow] = [await begin(), await begin()];
  assert.equal(await box.files.exists('uploads/f'), false);
  await box.files.write('uploads/f', 'the retry');
  await failing.end().toArray();
  assert.equal(await box.files.read('uploads/f'), 'the retry');
  await eventually(() => events.length >= 2);
  assert.deepEqual(events, ['create f', 'write f']);
  slow.write('def');
  await slow.toArray();
  assert.equal(await box.files.read('uploads/f'), 'abcdef');
  await watch.stop();
});

test('watching', async () => {
  await box.files.makeDir('watched/there');
  const [flat, deep] = [new Set(), new Set()];
  const into = (seen) => (event) => void seen.add(`${event.type} ${event.name}`);
  const watches = [await box.files.watchDir('watched', into(flat)), await box.files.watchDir('watched', into(deep), { recursive: true })];
  const { watcherId } = await call('CreateWatcher', { path: 'watched' });

  await box.commands.run('cd watched; touch there/a; mkdir -p x/y; touch x/y/z; echo >f; chmod +x f; mv f g; rm g');
  await eventually(() => flat.has('remove g') && deep.has('remove g') && deep.has('create x/y/z'));
  const expected = ['create x', 'create f', 'write f', 'chmod f', 'rename f', 'create g', 'remove g'];
  assert.deepEqual([...flat], expected);
  assert.ok(deep.has('create there/a'));
  for (const watch of watches) await watch.stop();

  const polled = new Set();
  await eventually(async () => {
    for (const { type, name } of (await call('GetWatcherEvents', { watcherId })).events) polled.add(`${type.slice(11).toLowerCase()} ${name}`);
    return polled.has('remove g');
  });
  assert.deepEqual([...polled], expected);
  await call('RemoveWatcher', { watcherId });
  assert.equal((await call('GetWatcherEvents', { watcherId })).code, 'not_found');
  await assert.rejects(box.files.watchDir('missing', () => {}), FileNotFoundError);
  await assert.rejects(box.files.watchDir('/etc/passwd', () => {}), /Not a directory/);
});

test('a watch follows what moves, and ends with its directory', async () => {
  await box.files.makeDir('top/stays/inner');
  await box.files.makeDir('top/leaves');
  const created = [];
  let ending;
  const onEvent = ({ type, name }) => void (type === 'create' && created.push(name));
  await box.files.watchDir('top', onEvent, { recursive: true, onExit: (error) => (ending = error) });
  await box.commands.run('mv top/leaves left; mv top/stays top/moved; touch top/first');
  await eventually(() => created.includes('first'));
  await box.commands.run('touch left/a top/moved/inner/b; rm -r top');
  assert.match((await eventually(() => ending)).message, /No such file/);
  assert.deepEqual(created, ['moved', 'first', 'moved/inner/b']);
});

test('a watch misses nothing in a directory that has just been renamed', async () => {
  await box.commands.run('mkdir -p quick/a{1..50}');
  const created = new Set();
  const watch = await box.files.watchDir('quick', ({ type, name }) => void (type === 'create' && created.add(name)), { recursive: true });
  await box.commands.run(`cd quick; python3 -c "import os\nfor i in range(1, 51): os.rename(f'a{i}', f'b{i}'); os.mkdir(f'b{i}/new')"; touch last`);
  await eventually(() => created.has('last'));
  assert.equal([...created].filter((name) => /^b\d+\/new$/.test(name)).length, 50);
  await box.commands.run(`cd quick; python3 -c "import ctypes; assert ctypes.CDLL(None).renameat2(-100, b'b1', -100, b'b2', 2) == 0"; touch exchanged`);
  await eventually(() => created.has('exchanged'));
  await box.commands.run('mkdir quick/b1/one quick/b2/two');
  await eventually(() => created.has('b1/one') && created.has('b2/two'));
  await watch.stop();
});

test('a watch follows no link that takes the place of a directory', async () => {
  await box.commands.run('mkdir -p linked/a{1..50} beyond');
  const created = [];
  const watch = await box.files.watchDir('linked', ({ type, name }) => void (type === 'create' && created.push(name)), { recursive: true });
  await box.commands.run(`cd linked; python3 -c "import os\nfor i in range(1, 51): os.rename(f'a{i}', f'b{i}'); os.symlink('../beyond', f'a{i}')"; touch first`);
  await eventually(() => created.includes('first'));
  await box.commands.run('touch beyond/outside linked/last');
  await eventually(() => created.includes('last'));
  assert.deepEqual(created.filter((name) => name.includes('outside')), []);
  await watch.stop();
});

test('a signed URL allows one thing, for a time', async () => {
  const other = await Sandbox.create();
  const body = new FormData();
  body.append('file', new Blob(['signed']), '/tmp/elsewhere');
  const upload = await box.uploadUrl('by url', { useSignatureExpiration: 600 });
  assert.equal((await fetch(upload, { method: 'POST', body })).status, 200);
  assert.equal(await box.files.exists('/tmp/elsewhere'), false);
  const download = await box.downloadUrl('by url');
  assert.equal(await (await fetch(download)).text(), 'signed');

  assert.equal((await fetch(await other.downloadUrl('by url'))).status, 404);
  const refused = [
    fetch(upload),
    fetch(download, { method: 'POST', body }),
    fetch(download.replace('by+url', 'old')),
    fetch(`${download}&username=root`),
    fetch(download, { headers: { 'e2b-sandbox-id': other.sandboxId } }),
    fetch(upload.replace(/expiration=\d/, 'expiration=3'), { method: 'POST', body }),
    fetch(await box.downloadUrl('by url', { useSignatureExpiration: -5 })),
  ];
  assert.deepEqual((await Promise.all(refused)).map((reply) => reply.status), refused.map(() => 401));
});
