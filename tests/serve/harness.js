// What the tests here share. `run` gives them a network, /etc/hosts and processes of their own.
const assert = require('node:assert/strict');
const { spawn, spawnSync } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const { after, before } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');

const { CORDON, TIER, WORLD } = process.env;
const HOME = fs.mkdtempSync(`${WORLD}/home-`);
const env = { PATH: process.env.PATH, HOME, A_SECRET: 'of the operator' };

const scratch = () => fs.mkdtempSync(`${WORLD}/scratch-`);

const cordon = (args, options) =>
  spawnSync(CORDON, ['--isolation', TIER, ...args], { env, encoding: 'utf8', timeout: 60e3, ...options });

// Polls until `probe` gives something true, and returns that.
async function eventually(probe) {
  for (const deadline = Date.now() + 60e3; Date.now() < deadline; await sleep(20)) {
    const result = await probe();
    if (result) return result;
  }
  assert.fail(`it never came about: ${probe}`);
}

class Server {
  // `config` is the text of the file for --config.
  async start({ config, args = [], variables, state = this.state ?? `${scratch()}/state` } = {}) {
    const words = ['--isolation', TIER, 'serve', '--listen', '0', '--state', state, ...args];
    if (config) {
      words.push('--config', `${scratch()}/serve.toml`);
      fs.writeFileSync(words.at(-1), config);
    }
    Object.assign(this, { state, log: '', process: spawn(CORDON, words, { env: { ...env, ...variables } }) });
    this.process.stderr.on('data', (text) => (this.log += text));
    this.exit = once(this.process, 'close');
    const [printed] = await Promise.race([once(this.process.stdout, 'data'), this.exit]);
    const exports = [...String(printed).matchAll(/^export (\w+)=(.*)$/gm)];
    this.variables = Object.fromEntries(exports.map((line) => line.slice(1)));
    const { E2B_API_URL: apiUrl, E2B_SANDBOX_URL: sandboxUrl, E2B_API_KEY: apiKey } = this.variables;
    assert.ok(apiUrl, this.log);
    this.options = { apiUrl, sandboxUrl, apiKey };
    this.port = Number(new URL(apiUrl).port);
    return this;
  }

  async stop(signal = 'SIGTERM') {
    this.process.kill(signal);
    return (await this.exit)[0];
  }

  keys(...words) {
    const { status, stdout, stderr } = cordon(['keys', '--state', this.state, ...words]);
    assert.equal(status, 0, stderr);
    return stdout.trim();
  }

  // With the key, unless there are other headers.
  fetch(path, { headers = { 'x-api-key': this.options.apiKey }, json, ...rest } = {}) {
    const body = json === undefined ? {} : { method: 'POST', body: JSON.stringify(json) };
    return fetch(this.options.apiUrl + path, { headers, ...body, ...rest });
  }

  async status(path, options) {
    const reply = await this.fetch(path, options);
    await reply.arrayBuffer();
    return reply.status;
  }

  async metric(name) {
    const lines = (await (await this.fetch('/metrics')).text()).split('\n');
    return Number(lines.find((line) => line.startsWith(`${name} `)).slice(name.length));
  }

  async dial(text) {
    const socket = net.connect(this.port, '127.0.0.1').on('error', () => {});
    await once(socket, 'connect');
    socket.write(text);
    return socket;
  }

  // All that it answers to these bytes, until it hangs up.
  async converse(text) {
    return Buffer.concat(await (await this.dial(text)).toArray()).toString();
  }

  // The processes that it has started, and that hold sandboxes.
  roles() {
    const tasks = `/proc/${this.process.pid}/task`;
    const read = (path) => (fs.existsSync(path) ? fs.readFileSync(path, 'utf8') : '');
    return fs
      .readdirSync(tasks)
      .flatMap((task) => read(`${tasks}/${task}/children`).split(' ').filter(Boolean))
      .map((pid) => ({ pid: Number(pid), name: read(`/proc/${pid}/cmdline`).replace(/\0.*/s, '') }));
  }
}

// One server for a file's tests, which the SDKs find as a user's would: by the variables that it prints.
function sharedServer(settings) {
  const server = new Server();
  const started = server.start(settings).then(() => Object.assign(process.env, server.variables));
  before(() => started);
  after(async () => assert.equal(await server.stop(), 0, server.log));
  return Object.assign(server, { started });
}

// One server for one test.
async function ownServer(t, settings) {
  const server = await new Server().start(settings);
  t.after(() => server.stop('SIGKILL'));
  return server;
}

// The headers with which the SDKs reach into a sandbox.
const headersFor = (box, port = 49983) => ({
  'e2b-sandbox-id': box.sandboxId,
  'e2b-sandbox-port': port,
  'x-access-token': box.envdAccessToken,
});

const output = async (box, command, options) => (await box.commands.run(command, options)).stdout.trimEnd();

const collect = () => {
  const sink = (data) => void (sink.text += Buffer.from(data));
  return Object.assign(sink, { text: '' });
};

module.exports = {
  CORDON, HOME, TIER, WORLD, collect, cordon, env, eventually, headersFor, output, ownServer, scratch, sharedServer, sleep,
};
