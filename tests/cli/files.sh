#!/usr/bin/env bash
# Which files `cordon do` gives its command, and what becomes of changes to them.
# shellcheck disable=SC2016 # The sandbox's shell expands these.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

make_repository() {
  git config --global user.name 'A Tester'
  git config --global user.email tester@example.org
  git init -q -b main "$1"
  git -C "$1" commit -q --allow-empty -m first
}

make_root() {
  mkdir -p "$top"/root/{bin,etc}
  cp "$(command -v busybox)" "$top/root/bin"
  local applet
  for applet in sh cat id ls touch grep; do ln -s busybox "$top/root/bin/$applet"; done
  printf '%s\n' root:x:0:0::/top:/bin/sh app:x:7:8::/app:/bin/sh >"$top/root/etc/passwd"
  printf '%s\n' apps:x:8: extra:x:9:app >"$top/root/etc/group"
}

test_changes_to_the_system_are_thrown_away() {
  prints new inside 'echo new >/usr/cordon-test && echo more >>/etc/passwd && cat /usr/cordon-test' -u 0
  [[ ! -e /usr/cordon-test ]]
  exits 1 grep -x more /etc/passwd
  prints "$(readlink -f /bin/sh)" inside 'readlink -f /bin/sh'
}

test_other_host_paths_do_not_exist() {
  mkdir "$top/other"
  prints "$(printf 'home\nwork')" inside "ls -A $top"
  prints "${top##*/}" inside 'ls -A /tmp'
  prints '' inside 'ls -A /var/tmp; ls -d /boot /var/log /var/mail 2>/dev/null; true'
}

test_root_cannot_read_the_hosts_secrets() {
  exits 1 inside 'test -e /etc/shadow || test -e /etc/ssl/private' -u 0
  prints '' inside 'find /etc -type f ! -perm -o=r -size +0 -exec head -c1 {} + 2>/dev/null; true' -u 0
}

test_workspace_modes() {
  echo old >file
  prints "$PWD" inside pwd
  prints new inside 'echo new >file; cat file'
  prints new inside 'echo new >file; cat file' --workspace cow
  prints old inside 'echo new >file; cat file' --workspace ro
  prints "$HOME" inside "test ! -e $PWD && pwd" --workspace none
  prints old cat file
  inside 'echo new >file' --workspace rw
  prints new cat file
}

test_the_workspace_is_the_enclosing_repository() {
  make_repository "$HOME/code/project"
  mkdir -p "$HOME"/code/{project/deep,other}
  cd "$HOME/code/project/deep"
  prints "$PWD" inside pwd
  prints project inside 'ls ~/code'
  prints 'A Tester <tester@example.org>' inside 'git commit -q --allow-empty -m second &&
    git log -1 --format="%an <%ce>"'
  prints first git log --format=%s
}

test_a_worktree_brings_its_git_directory_but_not_the_main_tree() {
  make_repository "$top/main"
  git -C "$top/main" worktree add -q "$top/topic"
  touch "$top/main/private"
  cd "$top/topic"
  prints .git inside "ls -A $top/main"
  inside 'git commit -q --allow-empty -m second' --workspace rw
  prints second git log -1 --format=%s
}

test_home_is_the_workspace_only_when_asked() {
  echo secret >"$HOME/note"
  cd "$HOME"
  prints "$HOME" inside 'ls -A; pwd'
  refuses 125 "--workspace-root $HOME" 'do' --workspace rw true
  prints secret inside 'cat note' --workspace-root "$HOME"
}

test_the_root_is_the_workspace_only_when_asked() {
  cd /
  prints / inside "test ! -e $top/work && pwd"
  prints / inside 'test ! -e /etc/shadow && test -d /var/log && pwd' --workspace-root /
}

test_home_holds_toolchains_without_credentials() {
  script "$HOME/.cargo/bin/cargo" '#!/bin/sh' 'echo mine'
  script "$HOME/.local/bin/tool" '#!/bin/sh'
  mkdir "$HOME/.ssh"
  touch "$HOME"/{.cargo/credentials.toml,.ssh/id_rsa,.netrc,.local/history}
  PATH=$HOME/.cargo/bin:$PATH prints mine cordon 'do' cargo
  prints '.cargo .local bin bin' inside 'echo $(ls -A ~) $(ls -A ~/.cargo) $(ls -A ~/.local)'
  inside 'rm ~/.cargo/bin/cargo && mkdir ~/.cache ~/.local/state'
  [[ -e $HOME/.cargo/bin/cargo && ! -e $HOME/.cache ]]
}

test_the_shells_name_for_the_directory_works() {
  ln -s work "$top/alias"
  cd "$top/alias"
  echo here >file
  export PWD
  prints here cordon 'do' cat "$top/alias/file"
}

test_volumes_of_directories() {
  mkdir "$top/data"
  echo old >"$top/data/file"
  prints old inside 'echo new >/a/b/file; cat /a/b/file' -v "$top/data:/a/b:ro"
  prints new inside 'echo new >/a/file; cat /a/file' -v ../data:/a:cow
  prints old cat "$top/data/file"
  inside 'echo one >/a/file; echo two >>/b/file' -v "$top/data:/a" --volume="$top/data:/b:rw"
  prints $'one\ntwo' cat "$top/data/file"
}

test_volumes_of_single_files() {
  echo old >"$top/file"
  prints old inside 'echo new >/etc/hosts; cat /etc/hosts' -v "$top/file:/etc/hosts:ro"
  prints new inside 'echo new >/new/name; cat /new/name' -v "$top/file:/new/name:cow"
  prints old cat "$top/file"
  inside 'echo new >/file' -v "$top/file:/file"
  prints new cat "$top/file"
}

test_a_volume_makes_nothing_on_the_host() {
  mkdir "$top/data"
  refuses 125 "$PWD/missing" 'do' --workspace rw -v "$top/data:$PWD/missing" true
  [[ ! -e missing ]]
  refuses 125 'the host directory mounted at /tmp;' 'do' -v "$top/data:/tmp" true
  prints '' ls -A "$top/data"
}

test_read_only() {
  prints '/tmp /dev/shm .' inside 'echo $(for directory in / /etc /usr ~ /tmp /dev/shm .; do
    touch $directory/new 2>/dev/null && echo $directory; done)' --read-only -u 0
}

test_rootfs() {
  make_root
  prints '/ 0 /top' inside 'echo $PWD $(id -u) $HOME' --rootfs ../root
  prints $'CapEff:\t000001ffffffffff' inside 'grep CapEff /proc/self/status' --rootfs ../root
  prints '7 8 9 /app' inside 'echo $(id -u) $(id -G) $HOME' --rootfs ../root -u app
  inside "test ! -e /usr && test ! -e $PWD && touch /new /tmp/new" --rootfs ../root
  prints $'bin\netc' ls "$top/root"
  inside '! touch /new && touch /tmp/new' --rootfs ../root --read-only
}

# They get half of what the sentry has, and a VM first takes a third of so low a limit.
test_large_private_files_leave_descriptors_to_clean_up() {
  ulimit -n 512
  local share=256
  if makes_a_vm; then share=171; fi
  prints "$share 0" inside 'mkdir /tmp/d; n=0
    while truncate -s 140K /tmp/d/$n 2>/dev/null; do n=$((n + 1)); done
    rm -r /tmp/d; echo $n $?'
}

test_no_version_of_node_shows_its_npmrc() {
  mkdir -p "$HOME"/.nvm/versions/node/v{18,20}/etc
  touch "$HOME"/.nvm/versions/node/v{18,20}/etc/{npmrc,other}
  prints 'other other' inside 'echo $(find ~/.nvm -type f -printf "%f\n")'
}

test_a_bare_repository_shows_none_of_its_other_work_trees() {
  make_repository "$top/origin"
  git clone -q --bare "$top/origin" "$top/bare"
  git -C "$top/bare" worktree add -q one
  git -C "$top/bare" worktree add -q two
  touch "$top/bare/private"
  cd "$top/bare/one"
  inside 'test ! -e ../two && test ! -e ../private && git commit -q --allow-empty -m lost'
  inside 'git commit -q --allow-empty -m second && git pack-refs --all' --workspace rw
  prints $'second\nfirst' git log --format=%s
}

test_options_follow_no_link_out_of_the_current_directory() {
  echo A=secret >"$HOME/variables"
  ln -s "$HOME/variables" .env
  ln -s /dev/stdin input
  refuses 125 "name $HOME/variables if you mean it" 'do' --env-file .env true
  refuses 125 "--env-file 'input'" 'do' --env-file input true < <(echo A=piped)
  prints piped inside 'echo $A' --env-file /dev/stdin < <(echo A=piped)
  prints secret inside 'echo $A' --env-file /dev/stdin <.env
}

run_tests
