"""Pods under the runtime handler `cordon`. cri.sh starts containerd and runs this."""

import os
import subprocess
import unittest
import urllib.request

import grpc
from cri_client import call, forward
from kubelet import ConfigMap, Container, Pod, eventually, memory, mount, new_directory

ON_RUNC = subprocess.check_output(["/usr/bin/cordon", "--version"]).startswith(b"runc")
IDLE = "echo ready; exec sleep 600"
# It ends by itself where no limit stops it.
BOMB_OF_192M = "exec dd if=/dev/zero of=/dev/null bs=192M count=1"


def web_server(text, address="127.0.0.1:80"):
    return f"mkdir /site; echo {text} >/site/index.html; httpd -p {address} -h /site; {IDLE}"


def count_processes(name):
    found = subprocess.run(["pgrep", "--count", "--exact", name], capture_output=True, check=False)
    return int(found.stdout)


class PodTest(unittest.TestCase):
    def new_pod(self, **options):
        pod = Pod(**options)
        self.addCleanup(pod.remove)
        return pod

    def test_two_containers_share_a_pod(self):
        pod = self.new_pod()
        volume = new_directory()
        server = pod.start(
            "server",
            f"unix_socket /volume/socket greeting & {web_server('page')}",
            mounts=[mount(volume, "/volume")],
        )
        client = pod.start(
            "client", "echo ready; exec tail -f /dev/null", mounts=[mount(volume, "/elsewhere")]
        )

        with self.subTest("one sandbox"):
            self.assertEqual("cordon" in client.output("uname -r"), not ON_RUNC)
            self.assertEqual(count_processes("cordon-sentry"), 0 if ON_RUNC else 1)
        with self.subTest("localhost"):
            self.assertEqual(client.output("wget -qO- localhost; hostname"), "page\npod")
        with self.subTest("/dev/shm"):
            server.output("echo memory >/dev/shm/file")
            self.assertEqual(client.output("cat /dev/shm/file"), "memory")
        with self.subTest("a volume"):
            for text in ("first", "then a second"):
                server.output(f"echo {text} >/volume/file")
                self.assertEqual(client.output("cat /elsewhere/file"), text)
                self.assertEqual((volume / "file").read_text(), text + "\n")
        with self.subTest("a socket in a volume"):
            eventually(lambda: client.probe("unix_socket /elsewhere/socket")[1] == "greeting")
        with self.subTest("roots of their own"):
            self.assertEqual(client.probe("test -e /site -o -e /volume")[0], 1)
        with self.subTest("pids of their own"):
            self.assertEqual(server.output("cat /proc/1/comm"), "sleep")
            self.assertEqual(client.output("exec ps -o comm").split(), ["COMMAND", "tail", "ps"])

    def test_pods_share_only_the_network_between_them(self):
        first, second = self.new_pod(), self.new_pod()
        first.start("server", "touch /dev/shm/file; " + web_server("page", "80"))
        client = second.start("client", IDLE)
        self.assertEqual(client.output(f"wget -qO- {first.address()}"), "page")
        self.assertIn("Connection refused", client.probe("wget -qO- 127.0.0.1")[2])
        self.assertEqual(client.output("ls /dev/shm"), "")
        # As the kubelet's HTTP probe does.
        with urllib.request.urlopen(f"http://{first.address()}", timeout=30) as reply:
            self.assertEqual(reply.read(), b"page\n")

    def test_exec_probes(self):
        box = self.new_pod().start("box", IDLE)
        self.assertEqual(box.probe("echo out; echo err >&2; exit 5"), (5, "out\n", "err\n"))
        with self.assertRaises(grpc.RpcError) as late:
            box.probe("exec tail -f /dev/null", timeout=1)
        self.assertEqual(late.exception.code(), grpc.StatusCode.DEADLINE_EXCEEDED)
        eventually(lambda: "tail" not in box.output("ps -o comm"))

    def test_port_forward(self):
        pod = self.new_pod()
        pod.start("server", web_server("$(seq 50000)"))
        page = " ".join(str(number) for number in range(1, 50001)).encode() + b"\n"
        answer = forward(pod.id, 80, b"GET / HTTP/1.0\r\n\r\n")
        self.assertTrue(answer.endswith(b"\r\n\r\n" + page), answer[:200])

    def test_a_sidecar_restarts(self):
        pod = self.new_pod()
        main = pod.start("main", IDLE)
        for attempt in range(3):
            # Its mkdir fails in a root that is not new, and its httpd if the port is still taken.
            script = "set -e; " + web_server(f"attempt-{attempt}")
            sidecar = pod.start("sidecar", script, attempt=attempt)
            self.assertEqual(main.output("wget -qO- 127.0.0.1"), f"attempt-{attempt}")
            sidecar.call("StopContainer", timeout=0)
            self.assertEqual(sidecar.wait(), 137)
            self.assertIn("Connection refused", main.probe("wget -qO- 127.0.0.1")[2])
            sidecar.call("RemoveContainer")

    def test_a_mounted_config_map_is_updated(self):
        config = ConfigMap()
        config.write(kept="old\n", dropped="old\n")
        box = self.new_pod().start("box", IDLE, mounts=[mount(config.path, "/config", True)])
        read = "cd /config; cat added; grep . *"
        self.assertEqual(box.probe(read)[1], "dropped:old\nkept:old\n")
        config.write(kept="new\n", added="new\n")
        eventually(lambda: box.probe(read)[1] == "new\nadded:new\nkept:new\n")
        self.assertIn("Read-only file system", box.probe("touch /config/file")[2])

    def test_stop_and_logs(self):
        pod = self.new_pod()
        script = "trap 'echo leaving >&2; exit 3' TERM; echo ready; sleep 600 & wait"
        polite, stubborn = pod.start("polite", script), pod.start("stubborn", IDLE)
        polite.call("StopContainer", timeout=50)
        self.assertEqual(polite.wait(), 3)
        self.assertEqual(polite.log(), [("stdout", "ready"), ("stderr", "leaving")])
        stubborn.call("StopContainer", timeout=1)
        self.assertEqual(stubborn.wait(), 137)

    def test_a_container_that_cannot_start_leaves_the_pod_working(self):
        pod = self.new_pod()
        with self.assertRaisesRegex(grpc.RpcError, "executable file not found in"):
            Container(pod, "broken", ["no-such-command"]).start()
        self.assertEqual(pod.start("box", IDLE).output("echo fine"), "fine")

    def test_stats_of_a_pod(self):
        pod = self.new_pod()
        pod.start("box", f"dd if=/dev/zero bs=64M count=1 | {{ head -c 1 >/dev/null; {IDLE}; }}")
        stats = call("PodSandboxStats", pod_sandbox_id=pod.id)["stats"]["linux"]
        self.assertGreaterEqual(int(stats["memory"]["working_set_bytes"]["value"]), 64 << 20)
        self.assertGreater(int(stats["cpu"]["usage_core_nano_seconds"]["value"]), 0)

    def test_update(self):
        pod = self.new_pod(mebibytes=96)
        box = pod.start("box", IDLE, resources=memory(96))
        pod.limit_memory(512)
        box.call("UpdateContainerResources", linux=memory(512))
        box.output(BOMB_OF_192M)
        pod.limit_memory(96)
        box.call("UpdateContainerResources", linux=memory(96))
        self.assertEqual(box.probe(BOMB_OF_192M)[0], 137)

    def test_out_of_memory_spares_the_other_container(self):
        pod = self.new_pod(mebibytes=128)
        other = pod.start("other", IDLE, resources=memory(32))
        bomb = Container(pod, "bomb", ["sh", "-c", BOMB_OF_192M], resources=memory(96))
        bomb.start()
        self.assertEqual(bomb.wait(), 137)
        eventually(lambda: bomb.status()["reason"] == "OOMKilled")
        self.assertEqual(other.output("echo fine"), "fine")

    @unittest.skipIf(ON_RUNC, "it is about Cordon alone")
    @unittest.skipUnless(os.access("/dev/kvm", os.R_OK | os.W_OK), "/dev/kvm cannot be opened")
    def test_an_annotation_picks_the_tier(self):
        pod = self.new_pod(annotations={"dev.cordon.isolation": "microvm"})
        pod.start("server", web_server("page"))
        self.assertEqual(pod.start("client", IDLE).output("wget -qO- 127.0.0.1"), "page")
        self.assertEqual(count_processes("cordon-monitor"), 1)
        self.assertEqual(count_processes("cordon-guest"), 0)


unittest.main()
