#!/usr/bin/env bash
# The everyday tools, on new files and on files that the workspace already had.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

check "text tools" <<'EOF'
printf '%s\n' pear apple fig apple | sort | uniq -c | sort -k1,1nr -k2 | awk '{ print $2, $1 }'
seq 200000 | sort -R | sort -n -S 100K | sha256sum | cmp - <(seq 200000 | sha256sum)
head -c 1M /dev/zero | tee >(cat >/dev/null) | md5sum | cut -c1-32
seq 10 | xargs -P4 -n1 expr 2 '*' | sort -n | paste -sd' '
date -ud @86400 +%F
--- prints
apple 2
fig 1
pear 1
b6d81b360a5672d80c27430f39153e2c
2 4 6 8 10 12 14 16 18 20
1970-01-02
EOF

check "new files" <<'EOF'
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
mkdir -p a/b/c
seq 100000 >a/b/numbers
ln a/b/numbers a/hard
ln -s b/numbers a/soft
install -m 751 a/hard a/program
touch -d @1000000000 a/hard
cp -a a copy
mv copy/b copy/d
truncate -s 1G copy/sparse
echo end | dd of=copy/sparse bs=1 seek=500M conv=notrunc status=none
cp copy/sparse copy/twin
find copy -type f -printf '%p %m %n %s\n' -o -printf '%p %y\n' | sort
stat -c %Y copy/d/numbers
(($(stat -c %b copy/twin) < 1000)) && echo "still sparse"
tail -c +$((500 * 1024 * 1024 + 1)) copy/twin | head -n 1 || true
realpath --relative-to=. a/soft
rmdir a 2>&1 || true
--- prints
copy d
copy/d d
copy/d/c d
copy/d/numbers 644 2 588895
copy/hard 644 2 588895
copy/program 751 1 588895
copy/soft l
copy/sparse 644 1 1073741824
copy/twin 644 1 1073741824
1000000000
still sparse
end
a/b/numbers
rmdir: failed to remove 'a': Directory not empty
EOF

mkdir -p edit tree/{keep,move/inner,drop/inner,empty}
for file in edit/{append,cut,mode,open,gone,name} tree/{keep,move/inner,drop/inner}/file; do
  echo "was $file" >"$file"
done
touch -d @1000000000 edit edit/*

check "changing old files" <<'EOF'
cd edit
numbers=$(stat -c %d:%i append cut mode name)
exec 3<open 4<gone
echo more >>append
truncate -s 3 cut
chmod 600 mode
echo replaced >open
stat -c '%n %a %Y' . mode
mv name renamed
ln renamed linked
echo again >>linked
rm gone
cat append cut <(echo) mode renamed
cat <&3
cat <&4
[[ $(stat -c %d:%i append cut mode renamed) == "$numbers" ]] && echo "same numbers"
ls
--- prints
. 755 1000000000
mode 600 1000000000
was edit/append
more
was
was edit/mode
was edit/name
again
replaced
was edit/gone
same numbers
append
cut
linked
mode
open
renamed
EOF

check "changing old directories" <<'EOF'
cd tree
mv move keep/moved
mv -T keep/moved/inner empty
rm -r drop
mkdir drop move
touch .cordon
ln -s cordon:whiteout link
find . -mindepth 1 -printf '%P %y\n' | sort
cat empty/file
readlink link
--- prints
.cordon f
drop d
empty d
empty/file f
keep d
keep/file f
keep/moved d
link l
move d
was tree/move/inner/file
cordon:whiteout
EOF
