// Commands and terminals.
const assert = require('node:assert/strict');
const { before, test } = require('node:test');
const { Sandbox } = require('e2b');
const { collect, eventually, headersFor, output, sharedServer } = require('./harness');

const server = sharedServer();
let box;
before(async () => (box = await server.started.then(() => Sandbox.create())));

const isRunning = async (pattern) => (await output(box, `pgrep -cfx '${pattern}' || true`)) !== '0';

test('output, errors and exit codes', async () => {
  const { stdout, stderr, exitCode } = await box.commands.run('echo öut; echo err >/dev/stderr');
  assert.deepEqual([stdout, stderr, exitCode], ['öut\n', 'err\n', 0]);
  await assert.rejects(box.commands.run('echo no >&2; exit 3'), { exitCode: 3, stderr: 'no\n' });
  await assert.rejects(box.commands.run('kill -SEGV $$'), { exitCode: -1, error: 'signal SIGSEGV' });
  assert.equal(await output(box, 'cat'), '');
});

test('variables, directories and users', async () => {
  assert.equal(await output(box, 'echo "$A"; pwd', { envs: { A: 'a "b"\n=c' }, cwd: '/tmp' }), 'a "b"\n=c\n/tmp');
  await box.commands.run('mkdir inner');
  for (const cwd of ['inner', '~/inner']) assert.equal(await output(box, 'pwd', { cwd }), '/home/user/inner');
  await assert.rejects(box.commands.run('true', { cwd: '/missing' }), /cannot start in \/missing/);
  await assert.rejects(box.commands.run('true', { envs: { 'A=B': '' } }), /cannot be the name/);

  await assert.rejects(box.commands.run('touch /etc/mark'), { exitCode: 1 });
  assert.equal(await output(box, 'touch /etc/mark; id -u; echo $HOME', { user: 'root' }), '0\n/root');
  await assert.rejects(box.commands.run('true', { user: 'guest' }), /'guest' is neither/);
  await box.commands.run('echo guest:x:4000:4000::/tmp:/bin/sh >>/etc/passwd', { user: 'root' });
  assert.equal(await output(box, 'id -u; pwd', { user: 'guest' }), '4000\n/tmp');
});

test('output streams while input is sent', async () => {
  const onStdout = collect();
  const command = await box.commands.run('cat; echo end', { background: true, stdin: true, onStdout });
  await box.commands.sendStdin(command.pid, 'first\n');
  await eventually(() => onStdout.text === 'first\n');
  const much = 'x'.repeat(1e6);
  await box.commands.sendStdin(command.pid, much);
  await box.commands.closeStdin(command.pid);
  assert.equal((await command.wait()).stdout, `first\n${much}end\n`);
});

test('much output arrives whole, and in order', async () => {
  const lines = (await output(box, 'seq 1000000')).split('\n');
  assert.equal(lines.length, 1e6);
  assert.ok(lines.every((line, index) => Number(line) === index + 1));
});

test('a command outlives its connection, and can be listed and rejoined', async () => {
  const script = 'echo $$ >pid; seq 500000; touch ready; read line; echo "got $line"; exit 4';
  const first = await box.commands.run(`read; ${script}`, { background: true, stdin: true, envs: { A: 'b' } });
  await first.disconnect();
  await box.commands.sendStdin(first.pid, '\n');
  await eventually(() => box.files.exists('ready'));
  assert.equal(Number(await box.files.read('pid')), first.pid);
  const [listed] = await box.commands.list();
  assert.deepEqual([listed.pid, listed.cmd, listed.envs], [first.pid, '/bin/bash', { A: 'b' }]);

  const listeners = [await box.commands.connect(first.pid), await box.commands.connect(first.pid)];
  await box.commands.sendStdin(first.pid, 'it\n');
  for (const listener of listeners) await assert.rejects(listener.wait(), { exitCode: 4, stdout: /got it\n$/ });
  assert.deepEqual(await box.commands.list(), []);
  await assert.rejects(box.commands.connect(first.pid), /no command has the pid/);
});

test('signals reach the whole command', async () => {
  const command = await box.commands.run('sleep 1001 | sleep 1002', { background: true });
  await eventually(() => isRunning('sleep 1002'));
  assert.equal(await command.kill(), true);
  await assert.rejects(command.wait(), { exitCode: -1 });
  await eventually(async () => !(await isRunning('sleep 100.')));
  assert.equal(await box.commands.kill(command.pid), false);

  const onStdout = collect();
  const trapper = await box.commands.run('trap "exit 7" TERM; echo set; sleep 1000 & wait', { background: true, onStdout });
  await eventually(() => onStdout.text);
  const json = { process: { pid: trapper.pid }, signal: 'SIGNAL_SIGTERM' };
  assert.equal(await server.status('/process.Process/SendSignal', { headers: headersFor(box), json }), 200);
  await assert.rejects(trapper.wait(), { exitCode: 7 });
});

test('a time-out kills it', async () => {
  await assert.rejects(box.commands.run('sleep 1003; true', { timeoutMs: 1000 }), { name: 'TimeoutError' });
  await eventually(async () => !(await isRunning('sleep 1003')));
});

test('what it leaves in the background neither holds it up nor dies of writing', async () => {
  assert.equal(await output(box, '(until [ -e go ]; do sleep 0.05; done; seq 500000 && touch done) & echo left'), 'left');
  await box.files.write('go', '');
  await eventually(() => box.files.exists('done'));
});

test('a terminal', async () => {
  const onData = collect();
  const terminal = await box.pty.create({ cols: 100, rows: 30, onData, timeoutMs: 0 });
  const type = (text) => box.pty.sendInput(terminal.pid, Buffer.from(text));
  await type('echo "$(stty size) $TERM $(tty)"\n');
  await eventually(() => /30 100 xterm-256color \/dev\/pts\/\d+\r\n/.test(onData.text));
  await box.pty.resize(terminal.pid, { cols: 50, rows: 20 });
  await type('stty size; sleep 1004\n');
  await eventually(() => isRunning('sleep 1004'));
  await eventually(() => onData.text.includes('20 50'));

  await terminal.disconnect();
  const later = collect();
  const again = await box.pty.connect(terminal.pid, { onData: later });
  await type('\x03');
  await eventually(async () => !(await isRunning('sleep 1004')));
  await type('echo $((6 * 7)); exit 5\n');
  await assert.rejects(again.wait(), { exitCode: 5 });
  assert.match(later.text, /42\r\n/);

  const other = await box.pty.create({ cols: 80, rows: 24, onData() {} });
  assert.equal(await box.pty.kill(other.pid), true);
  await assert.rejects(other.wait(), { exitCode: -1 });
});
