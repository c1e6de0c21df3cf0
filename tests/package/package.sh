#!/usr/bin/env bash
# The Debian package and `cmake --install`, each put in a directory of the test's own.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"
repository=$(realpath "$(dirname "$0")/../..")
build=$(dirname "$binary")

stage=$(mktemp -d /tmp/cordon-package.XXXXXX)
trap 'rm -rf "$stage"' EXIT
usr=$stage/deb/usr
(
  umask 077
  cpack --config "$build/CPackConfig.cmake" -B "$stage" &&
    dpkg-deb --extract "$stage"/cordon_*_amd64.deb "$stage/deb" &&
    cmake --install "$build" --prefix "$stage/prefix"
) >"$stage/log" 2>&1 || fail "$(<"$stage/log")"

isolate=(unshare --mount)
((EUID == 0)) || isolate+=(--map-root-user)
tiers=(seccomp)
! "$repository/tests/with-kvm" true || tiers+=(kvm microvm)

# orphaned COMMAND...: with the checkout and the build gone.
orphaned() {
  # shellcheck disable=SC2016
  timeout -k 5 60 "${isolate[@]}" sh -ec '
    mount --no-mtab -rt tmpfs none "$1"
    mount --no-mtab -rt tmpfs none "$2"
    test ! -e "$1/cordon" -a ! -e "$2/README.md"
    shift 2
    exec "$@"' sh "$build" "$repository" "$@"
}

runs_from() {
  local tier
  mkdir -p rootfs/bin
  cp /bin/busybox rootfs/bin/sh
  orphaned "$1/bin/cordon" spec
  sed -i 's/"terminal": true/"terminal": false/' config.json
  for tier in "${tiers[@]}"; do
    prints "$tier on cordon" orphaned "$1/bin/cordon" 'do' --isolation "$tier" -- \
      sh -c "echo $tier on \$(uname -n) | cat"
    prints 42 orphaned "$1/bin/cordon" --root state --isolation "$tier" run box <<<"echo \$((6 * 7))"
  done
  orphaned "$1/bin/cordon" install --config-file daemon.json
  grep -F "\"$1/bin/cordon\"" daemon.json
}

if "${isolate[@]}" true; then
  test_the_package_runs_alone() { runs_from "$usr"; }
  test_the_prefix_runs_alone() { runs_from "$stage/prefix"; }
fi

verbs() { cordon --help | awk '/^  [a-z]/ { print $1 }'; }
options_of() { cordon help "$1" | sed -nE 's/^  (-., |    )(--[a-z-]+).*/\2/p'; }

test_the_fields() {
  local deb=("$stage"/*.deb)
  prints "$(cordon --version | head -1)" dpkg-deb --showformat="\${Package} \${Version}" -W "${deb[0]}"
  prints '' dpkg-deb --field "${deb[0]}" Depends
  dpkg-deb --contents "${deb[0]}" >contents
  exits 1 grep -vE '^(drwxr-xr-x|-rwxr-xr-x|-rw-r--r--) root/root ' contents
  readelf --sections --program-headers --wide "$usr/bin/cordon" >headers
  exits 1 grep -E 'INTERP|\.symtab|\.debug' headers
}

test_the_files() {
  local share file
  for share in "$usr/share" "$stage/prefix/share"; do
    diff -r "$repository/docs" "$share/doc/cordon/docs"
    for file in containerd.toml runtime-class.yaml; do
      cmp "$repository/packaging/$file" "$share/cordon/$file"
    done
    ls "$share"/{man/man1/cordon.1.gz,bash-completion/completions/cordon}
    ls "$share/fish/vendor_completions.d/cordon.fish"
    ls "$share"/../lib/{systemd/system/cordon.service,sysusers.d/cordon.conf}
  done
  ls "$stage/prefix/share/zsh/site-functions/_cordon" "$usr/share/doc/cordon/licences/lwip"
}

test_the_man_page_has_every_verb_and_option() {
  local verb option
  gzip -dc "$usr/share/man/man1/cordon.1.gz" | groff -man -ww -Tascii -P-cbou >page 2>warnings
  prints '' cat warnings
  prints 3 grep -cxE 'do|install|create' <(verbs)
  grep -x 'CONTAINER COMMANDS' page
  grep -x ' *--root DIR' page
  for verb in $(verbs); do
    awk -v title="   $verb" '/^(   )?[^ ]/ { inside = $0 == title } inside' page >section
    grep "^ *cordon $verb " section
    for option in $(options_of "$verb"); do
      [[ $option == --help ]] || grep -E -- "^ *(-., )?$option( |\$)" section
    done
  done
}

# press_tab SHELL: prints each line of stdin as a tab at its end leaves it.
press_tab() {
  local line
  {
    case $1 in
      bash) echo "source $usr/share/bash-completion/completions/cordon" ;;
      zsh) echo "fpath+=($usr/share/zsh/vendor-completions); autoload compinit; compinit -uD" ;;
    esac
    while IFS= read -r line; do printf '%s\t\001echo >>completed \n' "$line"; done
    echo exit
  } >keys
  local -A start=([bash]='bash --norc' [zsh]='zsh -f')
  TERM=xterm timeout 100 script -qec "${start[$1]}" /dev/null <keys >screen
  cat completed
}

# fish can be asked directly. It too completes only if there is one candidate.
ask_fish() {
  # shellcheck disable=SC2016
  fish --no-config -c 'source $argv[1]
    while read -l line
      set -l found (complete -C $line | string split -f1 \t)
      test (count $found) = 1; and set line (string replace -r "[^ ]*\$" -- $found $line)
      echo $line
    end' "$usr/share/fish/vendor_completions.d/cordon.fish"
}

# What is typed, then | and what a tab adds.
expectations() {
  cat <<'END'
cordon doc|tor
cordon --vers|ion
cordon help sysc|alls
cordon do --strac|e
cordon do --isolation mi|crovm
cordon do --isolation=mi|crovm
cordon do --workspace c|ow
cordon do --network c|
cordon do -v a:b -e A=1 --read-o|nly
cordon do --policy not|es.txt
cordon do --hostname not|
cordon do -w / unheard-|of
cordon do -- unheard-|of
cordon do cat not|es.txt
cordon do cat --strac|
cordon diff a --js|on
cordon diff --strac|
cordon install --config-file not|es.txt
cordon feat|ures
cordon --log-format j|son
cordon --log do --debug resu|me
cordon --root ids pause lo|nely
cordon --root=ids kill --all lo|nely
cordon --root ids kill lonely WIN|CH
cordon --root ids exec --cwd / lo|nely
cordon --root ids exec lonely unheard-|of
cordon --root ids exec lonely cat --deta|
cordon --root ids create lo|
cordon --root elsewhere pause lo|
cordon list -f t|able
END
}

completes() {
  touch notes.txt
  script bin/unheard-of
  # A sandbox to name, which ends with its input.
  exec {input}> >(cordon --root ids 'do' --name lonely -- sh -c 'echo ready; cat' >ready)
  local sandbox=$!
  await ready
  PATH=$PWD/bin:$usr/bin:$PATH
  expectations | cut -d'|' -f1 | "$@" | diff <(expectations | tr -d '|') -
  exec {input}>&-
  wait "$sandbox"
}

test_bash_completes() { completes press_tab bash; }
test_zsh_completes() { completes press_tab zsh; }
test_fish_completes() { completes ask_fish; }

run_tests || exit
"${isolate[@]}" true || exit 77
