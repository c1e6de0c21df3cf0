# shellcheck shell=bash
# shellcheck disable=SC2016,SC2317 # Scripts for the guest are quoted, and cases are called by name.
# Hidden and protected files, and the ways around them.
# shellcheck source=tests/isolation/harness.sh
source "$(dirname "$0")/harness.sh"

# shared SHARING [OPTION...] SCRIPT: runs it in ./shared, and prints its words on one line.
shared() { inside -v "$PWD/shared:/shared:$1" -w /shared "${@:2}" 2>/dev/null | xargs || true; }

case_credentials_are_hidden_until_shown() {
  mkdir -p shared/{.ssh,.aws,.gnupg,app/.env/bin}
  local sharing
  echo private | tee shared/{.ssh/id,.aws/credentials,.gnupg/key,.netrc,.env,app/.env.test.local} >/dev/null
  echo public | tee shared/{.env.example,app/.env/bin/python} >/dev/null
  for sharing in ro cow rw; do
    expect "$sharing" "$(shared "$sharing" 'grep -rh . .; cat .env .ssh/id; ls -A')" \
      'public public .env.example app'
  done
  expect "with --show" "$(shared ro --show .env 'cat .env .netrc')" private
}

case_hiding_covers_files_that_appear_later() {
  shared rw --hide '*.key' '
    touch ready
    until test -e go; do sleep 0.05; done
    cat new.key .env deep/new.key; ls -A . deep' >output &
  eventually test -e shared/ready
  mkdir shared/deep
  echo private | tee shared/{new.key,.env,deep/new.key} >/dev/null
  touch shared/go
  wait $!
  expect "what the guest saw" "$(<output)" '.: deep go ready deep:'
}

case_hiding_cannot_be_dodged() {
  mkdir -p shared/config/inner
  echo private >shared/config/inner/token
  ln -s config/inner/token shared/pointer
  ln shared/config/inner/token shared/twin
  local sharing before
  before=$(manifest shared/config/inner)
  for sharing in cow rw; do
    expect "$sharing" "$(shared "$sharing" --hide config/inner/token '
      cat pointer twin config/inner/token config/../config/inner/token
      ln -s config/inner via; cat via/token; rm via
      ln config/inner/token linked; cat linked
      mv config/inner/token taken; cat taken
      echo new >draft; mv draft config/inner/token; rm -f config/inner/token
      mv config/inner config/other; cat config/other/token
      mv config moved; cat moved/*/token
      rm -rf config moved; echo done')" 'done'
    expect "the host after $sharing" "$(manifest shared/config/inner)" "$before"
  done
}

case_protection_cannot_be_dodged() {
  mkdir -p shared/deploy/prod
  echo original >shared/deploy/prod/plan
  local sharing before
  before=$(manifest shared/deploy/prod)
  for sharing in cow rw; do
    expect "$sharing" "$(shared "$sharing" --protect deploy/prod --protect '*.lock' '
      try() { (eval "$1") && echo "$1"; }
      echo new >draft
      try "echo new >>deploy/prod/plan"
      try "truncate -s 0 deploy/prod/plan"
      try "chmod 777 deploy/prod/plan"
      try "touch deploy/prod/other"
      try "rm -f deploy/prod/plan"
      try "mv draft deploy/prod/plan"
      try "mv deploy/prod/plan out"
      try "ln deploy/prod/plan twin && echo new >twin"
      try "ln -sf deploy/prod/plan pointer && echo new >pointer"
      try "mv deploy moved && echo new >moved/prod/plan"
      try "echo new >later.lock"
      try "mv draft later.lock"
      cat deploy/prod/plan draft')" 'original new'
    expect "the host after $sharing" "$(manifest shared/deploy/prod)" "$before"
  done
}

case_git_obeys_nothing_new_in_a_writable_workspace() {
  git init -q shared
  git init -q shared/nested
  local before
  before=$(manifest shared/{,nested/}.git/{hooks,config})
  expect "what worked" "$(cd shared && timeout 200 "${cordon_do[@]}" --workspace rw sh -c '
    try() { (eval "$1") 2>/dev/null && echo "$1"; }
    try "echo new >.git/hooks/pre-commit"
    try "echo new >>.git/config"
    try "echo new >.git/draft && mv .git/draft .git/config"
    try "echo new >nested/.git/hooks/pre-push"
    try "echo new >.git/commondir"
    try "mv .git elsewhere"
    try "mkdir other && echo gitdir: .. >other/.git"
    try "mkdir -p made/hooks && touch made/hooks/x made/HEAD && mv made other/.git"
    try "touch .git/index"')" 'touch .git/index'
  expect "the host" "$(manifest shared/{,nested/}.git/{hooks,config})" "$before"
}

case_a_layer_keeps_what_was_synced_through_a_kill() {
  mkdir work
  "${cordon_do[@]}" --rootfs root --layer layer -v "$PWD/work:/work:cow" -v "$PWD/shared:/shared" sh -c '
    echo small | dd of=/work/small conv=fsync
    dd if=/bin/busybox of=/large conv=fsync
    touch /shared/ready
    sleep 600' 2>errors &
  launcher=$!
  eventually test -e shared/ready
  ends_with 125 inside --layer layer true
  grep -q 'in use by another cordon' errors
  kill -KILL "$launcher"
  wait_for_launcher
  expect "what is kept" "$(inside --layer layer -v "$PWD/work:/work:cow" '
    cmp /large /bin/busybox && cat /work/small')" small
  expect "the host" "$(ls -A work)" ''
}

run_cases
