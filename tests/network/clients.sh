#!/usr/bin/env bash
# Real clients, through the allow-list, with no proxy variables and none of the host's settings.
# shellcheck source=tests/network/harness.sh
source "$(dirname "$0")/harness.sh"

test_curl() {
  prints "$(lines 'site.test at 192.0.2.10:'{80,443} 'six.test at [2001:db8::10]:443')" \
    guest 'curl -sS --cacert ca.pem http://site.test https://site.test https://six.test' \
    --allow-net site.test --allow-net six.test
  said_nothing
  saw 'request site.test /' 'hello site.test' 'hello six.test'
  exits 6 guest 'curl -s https://elsewhere.test' --allow-net site.test
  exits 7 guest 'curl -s https://198.51.100.20' --allow-net site.test
}

make_repository() {
  git init -q "$1"
  head -c 2M /dev/urandom >"$1/file"
  git -C "$1" add file
  git -C "$1" -c user.name=Author -c user.email=author@site.test commit -qm 'Add a file'
}

test_git_clone() {
  make_repository "$top/project"
  git clone -q --bare "$top/project" "$WORLD/www/project.git"
  local url
  for url in {http,https}://git.test/project.git; do
    GIT_SSL_CAINFO=$WORLD/ca.pem prints "$(cksum <"$top/project/file")" \
      guest "git clone -q $url; cksum <project/file" --allow-net "$url" -e GIT_CONFIG_NOSYSTEM
    said_nothing
    saw 'request git.test /project.git/git-upload-pack'
  done
}

# Git sends a large pack in chunks, which the check of each request's Host has to follow.
test_git_push() {
  git init -q --bare "$WORLD/www/pushed.git"
  make_repository .
  guest 'git push -q http://git.test/pushed.git HEAD:refs/heads/work' --allow-net git.test
  prints "$(git rev-parse HEAD)" git -C "$WORLD/www/pushed.git" rev-parse work
}

test_pip_install() {
  export PIP_CERT=$WORLD/ca.pem
  prints 'hello from pip' guest '
    export PIP_CONFIG_FILE=/dev/null
    python3 -m pip install -q --disable-pip-version-check --root-user-action ignore \
      --index-url https://pip.test/simple --target packages greeter
    PYTHONPATH=packages python3 -c "import greeter"' --allow-net pip.test --allow-net files.test
  said_nothing
  saw 'request pip.test /simple/words/' 'request files.test /words-1.0-py3-none-any.whl'
}

test_npm_install() {
  export NODE_EXTRA_CA_CERTS=$WORLD/ca.pem
  echo '{}' >package.json
  prints 'hello from npm' guest '
    npm install --loglevel error --no-audit --no-update-notifier --fetch-retries 0 \
      --globalconfig /dev/null --registry https://npm.test greeter >/dev/null
    node -r greeter -e ""' --allow-net npm.test
  said_nothing
  saw 'request npm.test /words' 'request npm.test /words-1.0.0.tgz'
}

# Go and musl each have a resolver of their own.
test_go() {
  CGO_ENABLED=0 GOPROXY=off go build fetch.go
  prints "$(lines 'site.test at 192.0.2.10:80' 'six.test at [2001:db8::10]:80' 'no such host')" \
    guest './fetch site.test six.test elsewhere.test' --allow-net site.test --allow-net six.test
}

test_musl() {
  musl-gcc -static -o fetch fetch.c
  prints "$(lines 'site.test at 192.0.2.10:80' 'six.test at [2001:db8::10]:80' 'no such host')" \
    guest './fetch site.test six.test elsewhere.test' --allow-net site.test --allow-net six.test
}

test_a_root_file_system() {
  mkdir -p root/bin
  cp "$(command -v busybox)" root/bin/sh
  musl-gcc -static -o root/bin/fetch fetch.c
  local fetch=(guest 'fetch site.test' --rootfs root --allow-net site.test)
  prints 'site.test at 192.0.2.10:80' "${fetch[@]}"
  # Images come with the resolver of the host that built them, or with a link to nowhere.
  mkdir root/etc
  echo 'nameserver 192.0.2.53' >root/etc/resolv.conf
  prints 'site.test at 192.0.2.10:80' "${fetch[@]}"
  ln -sf ../run/resolvconf/resolv.conf root/etc/resolv.conf
  prints 'site.test at 192.0.2.10:80' "${fetch[@]}"
  SSL_CERT_FILE=$WORLD/ca.pem prints "$(<ca.pem)" \
    guest "cat \$SSL_CERT_FILE" --rootfs root --allow-net site.test
}

python3 -B "$here/mocks/packages.py" "$WORLD/www" || fail "the packages were not made"
run_tests
