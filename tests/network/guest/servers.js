// An HTTP server in a cluster's worker, which gets its connections by descriptor, and its clients.
const cluster = require('cluster');
const { once } = require('events');
const http = require('http');
const os = require('os');

async function main() {
  const worker = cluster.fork();
  const [{ port }] = await once(worker, 'listening');
  for (const host of ['127.0.0.1', '[::1]', 'localhost']) {
    const call = async (body) =>
      (await (await fetch(`http://${host}:${port}`, { method: 'POST', body })).text()) === body;
    const calls = Array.from({ length: 10 }, (_, size) => call('text'.repeat(10000 * size)));
    console.log(host, (await Promise.all(calls)).filter(Boolean).length);
  }
  console.log(os.networkInterfaces().lo.map(({ cidr }) => cidr).join(' '));
  worker.process.kill();
}

if (cluster.isPrimary) {
  main();
} else {
  http.createServer((request, response) => request.pipe(response)).listen(0);
}
