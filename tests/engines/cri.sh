#!/usr/bin/env bash
# Under containerd's CRI, set up with the snippet that Cordon ships. cri_cases.py has the tests.
# shellcheck source=tests/engines/harness.sh
source "$(dirname "$0")/harness.sh"
set -e

mkdir -p /etc/cni/net.d /run/image/bin
cat >/etc/cni/net.d/pods.conflist <<'NETWORK'
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "isGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.89.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
NETWORK

start_containerd "
[plugins.'io.containerd.grpc.v1.cri']
  sandbox_image = 'localhost/pause:test'
  # Root may lack the capability to lower it.
  restrict_oom_score_adj = true
  cni.bin_dir = '/usr/lib/cni'
[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc]
  runtime_type = 'io.containerd.runc.v2'
$(<"$here/../../packaging/containerd.toml")"

musl-gcc -static -o /run/image/bin/unix_socket "$here/unix_socket.c"
cp /usr/bin/catatonit /run/image/bin
make_image "$image" "$stubborn" | ctr --namespace k8s.io image import - >/dev/null
make_image localhost/pause:test 'exec catatonit -P' | ctr --namespace k8s.io image import - >/dev/null

python3 "$here/cri_cases.py" -k "$pattern"
no_sandbox_is_left
