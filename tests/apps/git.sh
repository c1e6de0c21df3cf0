#!/usr/bin/env bash
# A new repository, a local clone, and work in a repository that the workspace already had.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

cat >identity <<'EOF'
export GIT_CONFIG_NOSYSTEM=1 GIT_{AUTHOR,COMMITTER}_NAME=Tester
export GIT_{AUTHOR,COMMITTER}_EMAIL=tester@example.org GIT_{AUTHOR,COMMITTER}_DATE='1700000000 +0000'
EOF

# The hashes vouch for every byte and mode that git read.
check "init, commit and clone" <<'EOF'
source identity
git init -q -b main first
cd first
mkdir src
for n in $(seq 200); do seq "$n" >"src/$n.txt"; done
chmod +x src/1.txt
git add .
git commit -qm "Add numbers"
git mv src lib
git commit -qm "Move them"
git gc -q
cd ..
git clone -q first linked
git clone -q "file://$PWD/first" packed
for clone in linked packed; do
  git -C "$clone" fsck --full --no-progress
  git -C "$clone" status --short
  git -C "$clone" log --format='%h %s'
done
--- prints
6c38a38 Move them
ab4b49f Add numbers
6c38a38 Move them
ab4b49f Add numbers
EOF

(
  # shellcheck source=/dev/null
  source identity
  git init -q -b main old
  cd old
  mkdir src
  for name in a b c; do echo "$name" >"src/$name"; done
  git add .
  git commit -qm Start
)

check "an old repository" <<'EOF'
source identity
cd old
git switch -qc topic
echo more >>src/a
rm src/b
chmod +x src/c
git status --short
git commit -qam Change
git switch -q main
cat src/*
git merge -q topic
git gc -q --prune=now
git fsck --full --no-progress
git log --format=%s
--- prints
 M src/a
 D src/b
 M src/c
a
b
c
Change
Start
EOF
