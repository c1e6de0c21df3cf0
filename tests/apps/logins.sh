#!/usr/bin/env bash
# sudo and sshd, which change users, take terminals and confine their own children.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

check_as_root sudo <<'EOF'
dpkg-deb --fsys-tarfile /srv/archives/sudo_*.deb | tar -x --keep-directory-symlink -C /
useradd --create-home --uid 4321 tester
echo "127.0.0.1 localhost $HOSTNAME" >/etc/hosts
echo 'tester ALL=(ALL) NOPASSWD: /usr/bin/id' >/etc/sudoers.d/tester
as_tester() { setpriv --reuid tester --regid tester --init-groups "$@"; }
cd /
as_tester id -u
as_tester sudo id -u
as_tester script -qec 'sudo -u nobody id -un' /dev/null < <(sleep 1000 2>&1) | tr -d '\r'
as_tester sudo -n true || true
as_tester --no-new-privs sudo id -u 2>/dev/null || echo refused
--- prints
4321
0
nobody
sudo: a password is required
refused
EOF

check_as_root ssh <<'EOF'
for archive in /srv/archives/{libwrap0,openssh-server}_*.deb; do
  dpkg-deb --fsys-tarfile "$archive" | tar -x --keep-directory-symlink -C /
done
id sshd &>/dev/null || useradd --system sshd
useradd --create-home --password '*' tester
ssh-keygen -q -t ed25519 -N '' -f host
ssh-keygen -q -t ed25519 -N '' -f key
install -D --owner tester -m 600 key.pub ~tester/.ssh/authorized_keys
echo "127.0.0.1 $(cat host.pub)" >known
mkdir -p /run/sshd
/usr/sbin/sshd -f /dev/null -h "$PWD/host" -o ListenAddress=127.0.0.1
remote() {
  ssh -q -F none -i key -o UserKnownHostsFile=known -o ConnectionAttempts=30 tester@127.0.0.1 "$@"
}
remote id -un
head -c 1000000 /dev/zero | remote wc -c
remote -tt 'tty | cut -d / -f 3; stat -c %U "$(tty)"' | tr -d '\r'
remote exit 7 || echo $?
--- prints
tester
1000000
pts
tester
7
EOF
