#!/usr/bin/env bash
# shellcheck disable=SC2016,SC2317 # Scripts for the guest are quoted, and tests are called by name.
# --layer, and what cordon diff says of one.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

fixture=$(realpath "$(dirname "$0")")/layer-format-1

test_a_layer_carries_workspace_home_and_root_on() {
  echo old >file
  echo doomed >gone
  layered 'echo new >>file; rm gone; echo a >~/note; echo b >/var/tmp/note; echo c >/tmp/note'
  prints 'file old new a b' layered 'echo $(ls; cat file ~/note /var/tmp/note; ls -A /tmp | grep note)'
  prints $'old\ndoomed' cat file gone
  prints '' ls -A ~
}

test_a_layer_keeps_links_modes_and_moves() {
  mkdir -p tree/inner
  echo data >tree/inner/file
  local look='find . -printf "%p %y %m %l\n" | sort; stat -c %h twin; cat twin .cordon' before
  before=$(layered "mv tree moved; ln moved/inner/file twin; ln -s cordon:whiteout odd
    mkfifo fifo; chmod 4711 twin; mkdir -m 500 shut; echo own >.cordon; $look")
  [[ $before == *'./twin f 4711'* ]] || fail "$before"
  prints "$before" layered "$look"
}

test_what_is_no_usable_layer_is_refused_and_left_alone() {
  mkdir ../full ../other
  touch ../full/file
  refuses 125 'neither a layer nor empty' 'do' --layer ../full true
  refuses 125 'is not a layer' discard ../full
  prints file ls -A ../full
  layered 'echo work >file'
  (cd ../other && refuses 125 'was made for the workspace' 'do' --layer ../layer true)
  chmod 644 ../layer/.cordon-layer
  refuses 125 'must be yours alone' apply ../layer
  chmod 600 ../layer/.cordon-layer
  sed -i '1s/1/2/' ../layer/.cordon-layer
  refuses 125 'a later version of Cordon made it' diff ../layer
  echo 'cordon layer 1' >../layer/.cordon-layer
  refuses 125 'is damaged' diff ../layer
  prints work cat ../layer/.cordon-trees/*/file
}

test_a_layer_in_the_workspace_is_out_of_the_guests_reach() {
  inside 'touch file' --layer kept
  prints file inside 'ls -A; rm -rf kept' --layer kept
  prints '' inside 'find kept -name file; cat kept/.cordon-layer; echo >kept/.cordon-layer; true' --workspace rw 2>/dev/null
  prints 'A file' cordon diff kept
}

test_a_layer_of_the_first_format_opens() {
  echo old >moved
  echo doomed >gone
  mkdir directory
  echo below >directory/file
  "$fixture" ../layer "$PWD"
  prints $'A added\nD directory/file\nD gone\nD moved\nA renamed\nA there/file' cordon diff ../layer
  prints 'new old below 600' layered 'echo $(cat added renamed there/file; stat -c %a renamed)'
  prints "applied 8 changes to $PWD" cordon apply ../layer
  prints $'added\nrenamed\nthere' ls
}

test_diff_lists_each_kind_of_change() {
  mkdir old
  echo data | tee changed deleted same mode old/file >/dev/null
  layered 'echo more >>changed; rm -r deleted old; touch same added; chmod +x mode
    mkdir empty; ln -s /etc link; echo elsewhere >~/note'
  prints 'A added
M changed
D deleted
A empty/
A link  (a link to /etc)
M mode  (mode 644 to 755)
D old/file' cordon diff ../layer
  prints 'M changed' cordon diff ../layer changed
  cordon diff --all ../layer | grep -qx "A $HOME/note"
  cordon diff --json ../layer >../json
  prints "$PWD changed file 644 10" python3 -c '
import json
diff = json.load(open("../json"))
print(diff["workspace"], *(diff["changes"][1][key] for key in ("change", "type", "mode", "size")))'
}

test_a_patch_gives_what_the_sandbox_had() {
  git init -q
  seq 100 >long
  printf 'no end' >ragged
  echo data | tee deleted 'two words' mode >/dev/null
  local look='find . -path ./.git -prune -o -printf "%p %m %l\n" -type f -exec cksum {} \; | sort' after
  after=$(layered "sed -i '3d; 50s/0/x/; \$a end' long; echo more | tee -a ragged two* >/dev/null
    rm deleted; chmod +x mode; ln -s long link; mkdir d; printf 'a\r\n' >'d/\"é'; touch empty; $look")
  cordon diff --patch ../layer >../patch
  git apply --whitespace=nowarn ../patch
  prints "$after" sh -c "$look"
}

test_diff_sums_up_bulk_and_marks_what_runs_by_itself() {
  git init -q
  echo node_modules/ >.gitignore
  layered 'mkdir -p node_modules/a .husky .vscode; touch node_modules/a/1 node_modules/a/2
    touch .husky/pre-commit .envrc .vscode/tasks.json .git/one .git/hooks/pre-push'
  prints "A .envrc  (runs by itself on the host)
A .git/hooks/pre-push  (git obeys it)
A .husky/pre-commit  (runs by itself on the host)
A .vscode/tasks.json  (runs by itself on the host)
* .git/  (git's own: 2 added)
* node_modules/  (ignored by git: 2 added)" cordon diff ../layer
  prints $'A node_modules/a/1\nA node_modules/a/2' cordon diff ../layer node_modules
}

test_a_guests_ignore_file_hides_no_change_to_the_hosts_tree() {
  mkdir src
  echo data >src/main
  layered 'echo src >.gitignore; echo more >>src/main'
  prints $'A .gitignore\nM src/main' cordon diff ../layer
}

test_what_git_does_not_ignore_is_not_summed_up() {
  mkdir src build
  printf '%s\n' 'src/*' '!src/*.c' build/ >.gitignore
  touch build/tracked
  git init -q
  git add -f build/tracked
  layered 'mkdir Build; echo data | tee src/new.c src/new.o build/tracked Build/file >/dev/null'
  prints 'A Build/file
M build/tracked
A src/new.c
* src/  (ignored by git: 1 added)' cordon diff ../layer
}

test_a_moved_file_outlives_the_hosts() {
  mkdir directory
  echo data | tee file directory/file >/dev/null
  layered 'mv file moved; mv directory there'
  rm -r file directory
  prints $'data\ndata' layered 'cat moved there/file'
}

test_a_layer_is_not_used_where_it_would_mislead() {
  echo private >.env
  layered 'echo more >>.env' --show .env
  refuses 125 'has changed .env, which this sandbox would hide' 'do' --layer ../layer cat .env
  refuses 125 'need --workspace cow' 'do' --layer ../layer --show .env --workspace ro true
  cordon apply ../layer >/dev/null
  exits 1 layered 'cat .env' 2>/dev/null
}

test_control_characters_in_names_are_escaped() {
  layered 'touch "$(printf "a\033[2J\nD b\377")"'
  local form
  for form in '' --patch --json; do
    cordon diff $form ../layer >../shown
    grep -q 2J ../shown
    ! LC_ALL=C grep -qE $'[\033\377]|^D b' ../shown || fail "diff $form printed: $(cat -v ../shown)"
  done
  python3 -m json.tool ../shown >/dev/null
}

test_discard_removes_a_layer() {
  layered 'mkdir -p a/b; touch a/b/c; chmod 0 a/b a'
  prints "discarded $top/layer" cordon discard ../layer
  [[ ! -e ../layer ]]
}

run_tests
