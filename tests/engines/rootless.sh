#!/usr/bin/env bash
# Under Podman, as a user with subordinate ids and slirp4netns. Root is needed only to make that user.
# shellcheck source=tests/engines/harness.sh
source "$(dirname "$0")/harness.sh"
# shellcheck source=tests/engines/podman_settings.sh
source "$here/podman_settings.sh"

user=54321
as_user=(setpriv --reuid "$user" --regid "$user" --clear-groups env XDG_RUNTIME_DIR="/run/user/$user")
client=("${as_user[@]}" podman --runtime /usr/bin/cordon)

engine() { timeout -k 5 60 "${client[@]}" "$@"; }

remove_containers() { engine rm --all --force --time 0; }

test_run() {
  is_sandboxed engine run --rm "$image"
  exits 42 engine run --rm --network=none --volume "$PWD:/work" "$image" \
    sh -c 'cd /work; touch first second; chown 7:8 second; exit 42'
  prints "$user:$user"$'\n200006:200007' stat -c %u:%g first second
}

test_run_on_a_terminal() { on_a_terminal "${client[@]}" run --rm --network=none -it "$image" sh; }

test_exec_and_stop() {
  engine run --detach --name box --network=none "$image" sh -c "$polite"
  eventually mentions ready engine logs box
  is_sandboxed engine exec box
  engine stop --time 50 box
  prints 3 engine wait box
}

test_network_leads_out() {
  in_background python3 "$here/resolver.py" "$host_address"
  serve_on_host "$host_address:8000"
  eventually prints host engine run --rm "$image" wget -qO- outside.test:8000
}

test_published_port() {
  engine run --detach --publish 8080:80 "$image" sh -c "$(web_server box)"
  eventually prints box fetch 127.0.0.1:8080
}

if [[ ! -c /dev/net/tun ]] || ! "${as_user[@]}" unshare --user --map-root-user --net true; then
  echo "skipped: users here get no namespaces, or there is no /dev/net/tun"
  exit 77
fi

echo "tester:x:$user:$user::$HOME:/bin/sh" >>/etc/passwd
echo "tester:x:$user:" >>/etc/group
echo tester:200000:65536 | tee /etc/subuid >/etc/subgid
install -d -m 700 -o "$user" -g "$user" "$HOME" "/run/user/$user"
# What installing uidmap and running udev would have done, in this namespace alone.
chown root /usr/bin/new{u,g}idmap
chmod u+s /usr/bin/new{u,g}idmap
mount -t tmpfs -o mode=755 none /dev/net
mknod -m 666 /dev/net/tun c 10 200

add_host_address
make_image "$image" "$stubborn" >/run/image.tar
engine --log-level error load --quiet --input /run/image.tar >/dev/null
run_tests
