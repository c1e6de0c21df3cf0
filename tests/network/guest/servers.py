"""asyncio's streams and datagrams, each between a server and its clients on loopback."""

import asyncio


async def shout(reader, writer):
    writer.write((await reader.read()).upper())
    await writer.drain()
    writer.close()


async def call(host, port, text):
    reader, writer = await asyncio.open_connection(host, port)
    writer.write(text)
    writer.write_eof()
    answer = await reader.read()
    writer.close()
    return answer == text.upper()


class Inbox(asyncio.DatagramProtocol):
    def __init__(self):
        self.queue = asyncio.Queue()

    def datagram_received(self, data, _sender):
        self.queue.put_nowait(data.decode())

    def error_received(self, error):
        self.queue.put_nowait(error.strerror)


async def main():
    async with await asyncio.start_server(shout, "localhost", 8000):
        for host in "127.0.0.1", "::1", "localhost":
            calls = (call(host, 8000, b"text" * 1000 * size) for size in range(50))
            print(host, sum(await asyncio.gather(*calls)))

    create = asyncio.get_running_loop().create_datagram_endpoint
    server, inbox = await create(Inbox, local_addr=("127.0.0.1", 8000))
    client, errors = await create(Inbox, remote_addr=("127.0.0.1", 8000))
    client.sendto(b"datagram")
    print(await inbox.queue.get())
    server.close()
    await asyncio.sleep(0)
    client.sendto(b"to nobody")
    print(await errors.queue.get())


asyncio.run(main())
