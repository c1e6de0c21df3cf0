// Runs in a sandbox, for ports.js.
const { createHash } = require('node:crypto');

const server = require('node:http').createServer((request, reply) => {
  const { method, url, headers, socket } = request;
  if (url === '/two-replies') {
    return socket.write('HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\noneHTTP/1.1 200 OK\r\ncontent-length: 6\r\n\r\nforged');
  }
  if (url === '/to-the-end') return socket.end('HTTP/1.0 418 Teapot\r\n\r\nall of it');
  if (url === '/nonsense') return socket.end('nonsense\r\n\r\n');
  if (url === '/events') return reply.write('first');
  if (url === '/echo') return request.pipe(reply);
  if (url === '/early') return reply.writeHead(413).end();
  if (url === '/endless-head') return socket.write('HTTP/1.1 200 OK\r\na', () => setInterval(() => socket.write(`${':\r\na'.repeat(1000)}`), 5));
  reply.setHeader('set-cookie', ['a=1', 'b=2']);
  reply.end(JSON.stringify({ method, url, headers }));
});

// Echoes WebSocket messages of up to 125 bytes.
server.on('upgrade', ({ headers }, socket) => {
  const accept = createHash('sha1').update(`${headers['sec-websocket-key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`).digest('base64');
  socket.write(`HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: websocket\r\nsec-websocket-accept: ${accept}\r\n\r\n`);
  socket.on('data', (frame) => {
    const payload = frame.subarray(6).map((byte, index) => byte ^ frame[2 + (index % 4)]);
    socket[frame[0] === 0x88 ? 'end' : 'write'](Buffer.concat([Buffer.from([frame[0], payload.length]), payload]));
  });
});
server.listen(3000, process.argv[2], () => console.log('listening'));
