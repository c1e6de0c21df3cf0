"""Pods, containers and volumes, made as the kubelet makes them."""

import base64
import errno
import os
import shutil
import tempfile
import time
import uuid
from pathlib import Path

from cri_client import call

IMAGE = "localhost/busybox:test"
# The containers of a pod share its network and its IPC, but each has pids of its own.
SECURITY = {"namespace_options": {"pid": "CONTAINER"}}


def eventually(condition):
    """Returns the first true value of the condition."""
    deadline = time.monotonic() + 30
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never held")
        time.sleep(0.05)
    return value


def new_directory():
    path = Path(tempfile.mkdtemp())
    path.chmod(0o777)
    return path


def memory(mebibytes):
    size = mebibytes << 20
    return {"memory_limit_in_bytes": size, "memory_swap_limit_in_bytes": size}


def mount(source, target, readonly=False):
    return {"host_path": str(source), "container_path": target, "readonly": readonly}


class Pod:
    def __init__(self, annotations=None, mebibytes=1024):
        uid = str(uuid.uuid4())
        self.memory_cgroup = Path(f"/sys/fs/cgroup/memory/kubepods/pod{uid}")
        self.memory_cgroup.mkdir(parents=True)
        self.limit_memory(mebibytes)
        self.logs = new_directory()
        self.config = {
            "metadata": {"name": "pod", "namespace": "default", "uid": uid},
            "hostname": "pod",
            "log_directory": str(self.logs),
            "annotations": annotations or {},
            "linux": {"cgroup_parent": f"/kubepods/pod{uid}", "security_context": SECURITY},
        }
        reply = call("RunPodSandbox", config=self.config, runtime_handler="cordon")
        self.id = reply["pod_sandbox_id"]

    def limit_memory(self, mebibytes):
        """The kubelet limits a pod's cgroup to the sum of its containers' limits.

        It tries again while more than that is in use.
        """

        def attempt():
            try:
                return (self.memory_cgroup / "memory.limit_in_bytes").write_text(f"{mebibytes}M")
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
                return False

        eventually(attempt)

    def address(self):
        return call("PodSandboxStatus", pod_sandbox_id=self.id)["status"]["network"]["ip"]

    def start(self, name, script, **options):
        """Returns when the script has said that it is ready."""
        container = Container(self, name, ["sh", "-c", script], **options)
        container.start()
        eventually(lambda: ("stdout", "ready") in container.log())
        return container

    def remove(self):
        call("StopPodSandbox", pod_sandbox_id=self.id)
        call("RemovePodSandbox", pod_sandbox_id=self.id)


class Container:
    def __init__(self, pod, name, command, attempt=0, mounts=(), resources=None):
        self.log_path = pod.logs / f"{name}-{attempt}.log"
        config = {
            "metadata": {"name": name, "attempt": attempt},
            "image": {"image": IMAGE},
            "command": command,
            "mounts": list(mounts),
            "log_path": self.log_path.name,
            "linux": {"resources": resources or {}, "security_context": SECURITY},
        }
        reply = call(
            "CreateContainer", pod_sandbox_id=pod.id, sandbox_config=pod.config, config=config
        )
        self.id = reply["container_id"]

    def call(self, method, **fields):
        return call(method, container_id=self.id, **fields)

    def start(self):
        self.call("StartContainer")

    def log(self):
        """The stream and the text of each line."""
        lines = self.log_path.read_text().split("\n")[:-1]
        return [tuple(line.split(" ", 3)[1::2]) for line in lines]

    def status(self):
        return self.call("ContainerStatus")["status"]

    def wait(self):
        eventually(lambda: self.status()["state"] == "CONTAINER_EXITED")
        return self.status()["exit_code"]

    def probe(self, script, timeout=30):
        """The exit code, stdout and stderr of an exec."""
        reply = self.call("ExecSync", cmd=["sh", "-c", script], timeout=timeout)
        output = (base64.b64decode(reply[stream]).decode() for stream in ("stdout", "stderr"))
        return (reply["exit_code"], *output)

    def output(self, script):
        code, stdout, stderr = self.probe(script)
        if code != 0:
            raise ChildProcessError(f"{script}: exited with {code}: {stdout}{stderr}")
        return stdout.strip()


class ConfigMap:
    """A volume whose files are links through ..data, which an update swaps for another link."""

    def __init__(self):
        self.path = new_directory()

    def write(self, **files):
        data = self.path / "..data"
        old = data.resolve() if data.exists() else None
        new = Path(tempfile.mkdtemp(prefix="..", dir=self.path))
        new.chmod(0o755)
        for name, text in files.items():
            (new / name).write_text(text)
        (self.path / "..data_tmp").symlink_to(new.name)
        os.rename(self.path / "..data_tmp", data)
        before = set(os.listdir(old)) if old else set()
        for name in files.keys() - before:
            (self.path / name).symlink_to(f"..data/{name}")
        for name in before - files.keys():
            (self.path / name).unlink()
        if old:
            shutil.rmtree(old)
