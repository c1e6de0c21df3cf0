// The operator's file.
const assert = require('node:assert/strict');
const fs = require('node:fs');
const { test } = require('node:test');
const { Sandbox } = require('e2b');
const { cordon, eventually, output, ownServer, scratch, sleep } = require('./harness');

test('a template has the settings of a policy', async (t) => {
  const shared = scratch();
  fs.chmodSync(shared, 0o755);
  fs.writeFileSync(`${shared}/input`, 'data');
  const server = await ownServer(t, {
    state: `${shared}/state`,
    config: `
      domain = "boxes.test"
      [templates.base]
      memory = "256m"
      cpus = 1
      disk = "8m"
      user = "root"
      hostname = "small"
      volume = ["${shared}:/shared:ro"]
      env.COLOUR = "red"
      [templates.frozen]
      read-only = true
      [templates.brief]
      timeout = "2s"`,
  });
  const box = await Sandbox.create(server.options);
  assert.equal(box.getHost(80), `80-${box.sandboxId}.boxes.test`);
  const { cpuCount, memoryMB } = await box.getInfo();
  assert.deepEqual([cpuCount, memoryMB], [1, 256]);
  assert.equal(await output(box, 'id -un; hostname; echo $COLOUR; ls /shared'), 'root\nsmall\nred\ninput');
  await assert.rejects(box.files.write('/shared/input', ''), /Read-only/);
  await assert.rejects(box.files.write('large', Buffer.alloc(20e6)), { name: 'NotEnoughSpaceError' });
  assert.equal(await box.files.exists('large'), false);
  await box.files.write('first', Buffer.alloc(5e6));
  await box.files.write('old', 'as it was');
  await assert.rejects(box.files.write('old', Buffer.alloc(2e6)), { name: 'NotEnoughSpaceError' });
  assert.equal(await box.files.read('old'), 'as it was');
  await box.pause({ keepMemory: false });
  await box.connect();
  await assert.rejects(box.files.write('second', Buffer.alloc(5e6)), { name: 'NotEnoughSpaceError' });
  await box.files.remove('first');
  await box.files.write('second', Buffer.alloc(5e6));
  await assert.rejects(box.commands.run(`python3 -c "import time; x = b'x' * 2**30; time.sleep(60)"`), { exitCode: -1 });

  const frozen = await Sandbox.create('frozen', server.options);
  await frozen.files.write('note', 'kept');
  await assert.rejects(frozen.files.write('/etc/note', '', { user: 'root' }), /Read-only/);
  await frozen.pause({ keepMemory: false });
  await frozen.connect();
  assert.equal(await output(frozen, 'id -un; cat note'), 'user\nkept');

  const brief = await Sandbox.create('brief', { ...server.options, timeoutMs: 600e3 });
  await eventually(async () => (await server.status(`/sandboxes/${brief.sandboxId}`)) === 404);
  assert.equal(await server.metric('cordon_sandboxes_crashed_total'), 0);
});

test('the disk is counted over all runs, however deep its tree', async (t) => {
  const server = await ownServer(t, { config: '[templates.base]\ndisk = "8m"' });
  const box = await Sandbox.create(server.options);
  const restart = () => box.pause({ keepMemory: false }).then(() => box.connect());
  const fill = async () => Number(await output(box, 'cat /dev/zero >>large; stat -c %s large'));
  await box.commands.run('mkdir -p $(printf d/%.0s {1..300})');
  await restart();
  assert.equal(await output(box, 'df -k --output=size . | tail -1 | xargs'), '8192');
  assert.ok((await fill()) > 4e6);
  await restart();
  const size = await fill();
  for (let round = 0; round < 3; ++round) assert.equal(await restart().then(fill), size);
  assert.equal(await output(box, 'rm large; echo room >/dev/shm/note; cat /dev/shm/note; grep -c localhost /etc/hosts'), 'room\n2');
});

test('one thread watches the limits of all idle sandboxes, and each is still held to them', async (t) => {
  const server = await ownServer(t, { config: '[templates.base]\nmemory = "64m"\ncpus = 1', args: ['--spares', '0'] });
  const boxes = await Promise.all(Array.from({ length: 8 }, () => Sandbox.create(server.options)));
  const tasks = `/proc/${server.process.pid}/task`;
  const sleeps = (task) => /^voluntary_ctxt_switches:\s*(\d+)/m.exec(fs.readFileSync(`${tasks}/${task}/status`, 'utf8'))[1];
  await eventually(async () => {
    const before = fs.readdirSync(tasks).map((task) => [task, sleeps(task)]);
    await sleep(500);
    // The other is the one that accepts.
    return before.filter(([task, count]) => fs.existsSync(`${tasks}/${task}`) && sleeps(task) !== count).length <= 2;
  });
  for (const box of boxes) {
    await assert.rejects(box.commands.run(`python3 -c "import time; x = b'x' * 2**27; time.sleep(8)"`), { exitCode: -1 });
    await box.kill();
  }
});

test('--isolation raises every template', { skip: !fs.existsSync('/dev/kvm') }, async (t) => {
  const server = await ownServer(t, { config: '[templates.weak]\nisolation = "seccomp"', args: ['--isolation', 'kvm'] });
  assert.match(await output(await Sandbox.create('weak', server.options), 'cat /proc/cordon/counts'), /vm_exits\s+[1-9]/);
});

test('the file may come from any editor, and the command line outweighs it', async (t) => {
  const config = '\ufeff# Ours.\r\nmax-sandboxes = 1\r\nlisten = "127.0.0.1:1"\r\n\r\n[templates."né w"]\r\nenv = { A = \'b\' }';
  const server = await ownServer(t, { config });
  assert.notEqual(server.port, 1);
  assert.equal(await output(await Sandbox.create('né w', server.options), 'echo $A'), 'b');
  await assert.rejects(Sandbox.create(server.options), /limit of 1/);
});

test('a mistake is refused at the start, with its line', () => {
  const mistakes = [
    ['listen = "somewhere"', /line 1: .*expected \[IP:\]PORT/],
    ['\nlisen = 80', /line 2: .*lisen/],
    ['[templates.a]\nmemroy = "1g"', /line 2: .*memroy/],
    ['[templates.a]\npublish = ["80:80"]', /line 2: a template cannot have 'publish'/],
    ['[templates]\na = 1', /line 2: a template is a table/],
    ['[templates.a]\nrootfs = "/missing"', /template 'a': rootfs \/missing: No such file/],
    ['[templates.a]\nuser = "missing"', /template 'a': 'missing' is neither/],
    ['[templates.a', /line 1: not TOML/],
    [Buffer.from('listen = 80', 'utf16le'), /save it as UTF-8/],
  ];
  for (const [text, message] of mistakes) {
    const directory = scratch();
    fs.writeFileSync(`${directory}/serve.toml`, text);
    const { status, stdout, stderr } = cordon(['serve', '--config', 'serve.toml', '--state', 'state'], { cwd: directory });
    assert.deepEqual([status, stdout], [125, ''], String(text));
    assert.match(stderr, message);
  }
});
