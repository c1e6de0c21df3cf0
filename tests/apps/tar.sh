#!/usr/bin/env bash
# Archives keep every kind of file, with its mode and time.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

mkdir -p tree/{docs,private}
seq 300000 >tree/numbers
echo text >"tree/docs/with space"
echo secret >tree/private/key
ln -s ../numbers tree/docs/soft
ln tree/numbers tree/docs/hard
mkfifo tree/fifo
chmod 700 tree/private
chmod 400 tree/private/key
find tree -exec touch -h -d @1234567890 {} +

check "round trip" <<'EOF'
mkdir out
tar czf - tree | tar xzpf - -C out
cd out
find tree -type f -printf '%p %m %n %s %Ts\n' -o -printf '%p %y %m %Ts\n' | sort
cmp tree/docs/soft ../tree/numbers
tar cf - -C .. tree | tar df - && echo "no differences"
--- prints
tree d 755 1234567890
tree/docs d 755 1234567890
tree/docs/hard 644 2 1988895 1234567890
tree/docs/soft l 777 1234567890
tree/docs/with space 644 1 5 1234567890
tree/fifo p 644 1234567890
tree/numbers 644 2 1988895 1234567890
tree/private d 700 1234567890
tree/private/key 400 1 7 1234567890
no differences
EOF

check "extracting over the original" <<'EOF'
tar cf tree.tar tree
echo changed >"tree/docs/with space"
rm -rf tree/private
tar xpf tree.tar
tar df tree.tar
cat "tree/docs/with space" tree/private/key
--- prints
text
secret
EOF
