"""packages.py DIRECTORY: makes an index for pip and a registry for npm there.

Each has `greeter`, which depends on `words`. As in the public ones, the index is on one site and
may send its clients to another for the files.
"""

import base64
import hashlib
import io
import json
import pathlib
import random
import sys
import tarfile
import zipfile

# So that a download takes many segments and records.
BALLAST = random.Random(0).randbytes(1 << 20)


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def publish_wheel(www, name, source, needs):
    info = f"{name}-1.0.dist-info"
    files = {
        f"{name}/__init__.py": source,
        f"{name}/ballast": BALLAST,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
        + "".join(f"Requires-Dist: {other}\n" for other in needs),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)

    file = f"{name}-1.0-py3-none-any.whl"
    write(www / file, buffer.getvalue())
    url = f"https://files.test/{file}#sha256={hashlib.sha256(buffer.getvalue()).hexdigest()}"
    page = f'<!DOCTYPE html><a href="{url}">{file}</a>'
    write(www / "simple" / name / "index.html", page.encode())


def publish_tarball(www, name, source, needs):
    manifest = {"name": name, "version": "1.0.0", "dependencies": dict.fromkeys(needs, "^1.0.0")}
    files = {
        "package.json": json.dumps(manifest).encode(),
        "index.js": source.encode(),
        "ballast": BALLAST,
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))

    file = f"{name}-1.0.0.tgz"
    write(www / file, buffer.getvalue())
    digest = base64.b64encode(hashlib.sha512(buffer.getvalue()).digest()).decode()
    manifest["dist"] = {"tarball": f"https://npm.test/{file}", "integrity": f"sha512-{digest}"}
    versions = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
    write(www / name, json.dumps(versions).encode())


def main():
    www = pathlib.Path(sys.argv[1])
    publish_wheel(www, "words", "HELLO = 'hello from pip'", [])
    publish_wheel(www, "greeter", "import words; print(words.HELLO)", ["words"])
    publish_tarball(www, "words", "exports.hello = 'hello from npm';", [])
    publish_tarball(www, "greeter", "console.log(require('words').hello);", ["words"])


if __name__ == "__main__":
    main()
