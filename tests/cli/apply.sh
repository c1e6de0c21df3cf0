#!/usr/bin/env bash
# shellcheck disable=SC2016,SC2317 # Scripts for the guest are quoted, and tests are called by name.
# cordon apply.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

look='find . -printf "%p %y %m %l\n" -type f -exec cksum {} \; | sort'

applies() { cordon apply ../layer "$@" >/dev/null; }

# leaves_out TEXT [ARGUMENT...]
leaves_out() {
  exits 1 applies "${@:2}" 2>"$top/stderr"
  grep -qF "cordon: left out $1" "$top/stderr" || fail "nothing was said of: $1"
}

# while_it_runs SCRIPT ON_HOST
while_it_runs() {
  mkdir ../signals
  layered "$1; echo >/s/ready; until [ -e /s/go ]; do sleep 0.05; done" -v ../signals:/s &
  await ../signals/ready
  sh -c "$2"
  touch ../signals/go
  wait $!
}

make_repository() {
  git init -q
  git config user.name A
  git config user.email a@example.org
  echo data >file
  git add .
  git commit -qm first
}

test_the_host_gets_what_the_sandbox_had() {
  mkdir -p moved/inner to-file left right
  echo data | tee changed deleted to-directory moved/inner/file to-file/file left/l right/r >/dev/null
  local after
  after=$(layered "echo more >>changed; rm -r deleted to-*; mv moved elsewhere; touch to-file
    mkdir to-directory; touch to-directory/file; ln -s changed link; ln changed twin
    mv left t; mv right left; mv t right; mkdir .cordon; chmod 500 elsewhere; $look")
  applies
  prints "$after" sh -c "$look"
  prints '' cordon diff ../layer
  prints "$after" layered "$look"
  chmod 700 elsewhere
}

test_only_the_paths_that_are_named() {
  mkdir sub
  layered 'mkdir new; touch new/a new/b sub/c d'
  refuses 125 'no change at typo' apply ../layer d typo
  refuses 125 'is not in the workspace' apply ../layer ../home
  (cd sub && cordon apply ../../layer c ../new/a >/dev/null)
  prints $'./new/a\n./sub/c' sh -c 'find . -type f | sort'
  prints $'A d\nA new/b' cordon diff ../layer
}

test_it_goes_to_the_recorded_workspace_from_anywhere() {
  layered 'touch file ~/note'
  cd ~
  prints "applied 1 change to $top/work" cordon apply ../layer
  prints '' ls -A
  prints file ls ../work
}

test_what_the_host_changed_meanwhile_is_left_out() {
  echo data | tee both deleted ours >/dev/null
  layered 'echo guest | tee both added ours >/dev/null; rm deleted'
  echo host | tee both added deleted >/dev/null
  leaves_out "both: the host's has changed meanwhile"
  prints 'host host host guest' sh -c 'echo $(cat both added deleted ours)'
  applies --force
  prints 'guest guest guest' sh -c 'echo $(cat *)'
}

test_a_change_while_the_sandbox_runs_is_a_conflict() {
  echo data >file
  while_it_runs 'echo guest >file' 'echo host >file'
  leaves_out file
  prints host cat file
}

test_a_directory_swapped_while_the_sandbox_runs_is_a_conflict() {
  mkdir directory other
  echo precious | tee directory/file >other/file
  while_it_runs 'echo guest >directory/file' 'mv directory old; mv other directory'
  leaves_out directory/file
  prints precious cat directory/file
}

test_writing_the_same_again_is_no_conflict() {
  echo data >file
  layered 'echo guest >file'
  cp file copy
  mv copy file
  applies
  prints guest cat file
}

test_a_commit_arrives_whole_though_the_host_has_refreshed_its_index() {
  make_repository
  while_it_runs 'echo guest >new; git add new; git commit -qm second' 'touch -d 2001-01-01 file; git status -s'
  applies
  prints $'second\nfirst' git log --format=%s
  prints '' git status -s
}

test_a_conflict_in_a_git_directory_holds_all_of_it_back() {
  make_repository
  git branch old
  git pack-refs --all
  git checkout -qb work
  layered 'git gc -q; touch new'
  git branch -qd old
  leaves_out .git/
  grep -q 'the rest of its git directory' ../stderr
  prints first git log --format=%s work
  prints '?? new' git status -s
}

test_no_object_of_gits_is_removed() {
  make_repository
  local object
  object=$(echo unreachable | git hash-object -w --stdin)
  layered 'git gc -q --prune=now'
  git tag needed "$object"
  applies
  git fsck --strict
}

test_a_commit_that_deletes_a_hidden_file_is_held_back() {
  echo private >.env
  make_repository
  layered 'echo more >>file; git commit -qam second'
  leaves_out '.git/index and the rest of its git directory: it records a hidden file as deleted'
  prints ' M file' git status -s
}

test_a_linked_work_trees_commits_can_be_had() {
  make_repository
  git worktree add -q ../linked
  cd ../linked
  layered 'git status -s'
  applies
  layered 'git commit -q --allow-empty -m second'
  exits 1 applies 2>../said
  grep -qF "cordon do --layer $top/layer git bundle create - --all >FILE" ../said
  layered 'git bundle create - --all' >../bundle
  git pull -q ../bundle linked
  prints $'second\nfirst' git log --format=%s
}

test_a_new_file_in_a_removed_directory_stays() {
  mkdir directory
  touch directory/old
  layered 'rm -r directory'
  touch directory/new
  applies
  prints new ls directory
}

test_nothing_is_written_through_a_link() {
  mkdir directory ../outside
  echo safe >../outside/file
  ln -s ../outside replaced
  layered 'echo guest >directory/file; rm replaced; mkdir replaced; echo guest >replaced/file'
  rmdir directory
  ln -s ../outside directory
  leaves_out directory
  applies --force
  prints safe cat ../outside/file
  prints $'guest\nguest' cat directory/file replaced/file
}

test_a_workspace_that_has_become_a_link_is_refused() {
  layered 'touch file'
  cd ..
  mv work outside
  ln -s outside work
  refuses 125 'behind a symbolic link' apply layer
  prints '' ls outside
}

# A fallen sentry can write what it likes in its trees.
test_forged_trees_read_nothing_outside() {
  echo private | tee ../secret .env >/dev/null
  layered 'touch marker'
  local tree key=0123456789abcdef0123456789abcdef
  tree=$(dirname ../layer/.cordon-trees/*/marker)
  mkdir -p "$tree/.cordon/files" "$tree/directory"
  ln -s cordon:../../../../../secret "$tree/escape"
  ln -s "cordon:$key" "$tree/stub"
  ln -s "$top/secret" "$tree/.cordon/files/$key"
  ln -s "$top" "$tree/directory/.cordon"
  ln -s cordon:whiteout "$tree/.env"
  ! cordon diff --patch ../layer | grep private || fail "the patch has a secret"
  leaves_out escape --force
  prints $'.env\nmarker' ls -A
}

test_privileges_and_special_files_are_dropped() {
  layered 'cp /bin/true program; chmod 6755 program; mkfifo fifo'
  applies
  prints 'program 755' stat -c '%n %a' -- *
}

test_gits_files_need_an_option() {
  git init -q
  layered 'echo x | tee -a .git/hooks/pre-commit .git/config .git/description >/dev/null
    git init -q nested; mkdir tree; echo "gitdir: ../nested/.git" >tree/.git'
  leaves_out '.git/config: git obeys it; to apply it, add --allow-git-files'
  [[ ! -e .git/hooks/pre-commit && ! -e nested/.git/config && ! -e tree/.git ]]
  prints x tail -1 .git/description
  applies --allow-git-files
  ls .git/hooks/pre-commit nested/.git/config tree/.git >/dev/null
}

test_a_hidden_file_is_never_deleted_or_replaced() {
  mkdir -p app/.ssh moved
  echo private | tee .env app/.env app/.ssh/id moved/.env >/dev/null
  touch app/main moved/main
  layered 'rm -r app; mv moved elsewhere; echo guest >.env'
  leaves_out ".env: the host's file of that name was hidden" --force
  prints 'private private private private' sh -c 'echo $(cat .env app/.env app/.ssh/id moved/.env)'
  prints elsewhere/main find elsewhere app -type f -name main
  prints main ls -A elsewhere
}

test_it_can_be_run_again_after_a_kill() {
  mkdir old
  (cd old && seq 300 | xargs touch)
  local after apply
  after=$(layered "mv old moved; mkdir new; for n in \$(seq 1500); do echo \$n >new/\$n; done; $look")
  for _ in 1 2 3; do
    "$binary" apply ../layer >/dev/null &
    apply=$!
    local count
    count=$(find . | wc -l)
    while kill -0 $apply 2>/dev/null && (($(find . 2>/dev/null | wc -l) == count)); do :; done
    kill -KILL $apply 2>/dev/null || true
    wait $apply 2>/dev/null || true
  done
  applies
  prints "$after" sh -c "$look"
}

run_tests
