"""Every site, over HTTP and HTTPS: git repositories, files, and otherwise a line of text."""

import functools
import http.server
import os
import pathlib
import ssl
import subprocess

import journal
import streams


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site = self.headers["Host"]
        journal.note("request", site, self.path)
        body = self.read_body()
        path, _, query = self.path.partition("?")
        file = self.server / path.lstrip("/")
        if ".git/" in path:
            self.run_git(path, query, body)
        elif (file / "index.html").is_file():
            self.reply((file / "index.html").read_bytes(), "text/html")
        elif file.is_file():
            self.reply(file.read_bytes(), "application/octet-stream")
        else:
            where = journal.place(self.connection.getsockname())
            self.reply(f"{site} at {where}\n".encode(), "text/plain")

    do_POST = do_GET

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def run_git(self, path, query, body):
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": self.server,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "anyone",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        output = subprocess.check_output(["git", "http-backend"], input=body, env=variables)
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.reply(content, headers["Content-Type"])

    def reply(self, body, content_type):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Sites:
    """Serves `directory`/www, with the certificate and key in `directory`/server.pem."""

    def __init__(self, directory: pathlib.Path):
        self.serve = functools.partial(Handler, client_address=None, server=directory / "www")
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(directory / "server.pem")
        self.tls.sni_callback = lambda _socket, name, _context: journal.note("hello", name)

    def http(self, connection):
        if streams.note_arrival(connection):
            self.serve(connection)

    def https(self, connection):
        if streams.note_arrival(connection):
            with self.tls.wrap_socket(connection, server_side=True) as secured:
                self.serve(secured)
