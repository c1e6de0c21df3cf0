#!/usr/bin/env bash
# apt-get and dpkg, with a repository on disk. They drop privilege, lock, and rename.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

# package NAME VERSION DEPENDS
package() {
  mkdir -p "$1-$2"/{DEBIAN,usr/bin} repository
  printf '%s\n' "Package: $1" "Version: $2" "Architecture: all" "Maintainer: Cordon" "Depends: $3" \
    "Description: a test" >"$1-$2/DEBIAN/control"
  printf '#!/bin/sh\necho %s\n' "$1 $2" >"$1-$2/usr/bin/$1"
  printf '#!/bin/sh\necho %s >>/var/log/configured\n' "$1" >"$1-$2/DEBIAN/postinst"
  chmod +x "$1-$2/usr/bin/$1" "$1-$2/DEBIAN/postinst"
  dpkg-deb --root-owner-group --build "$1-$2" repository >/dev/null
}
package greeting 1 dpkg
package greeter 1 greeting
package greeter 2 greeting
(cd repository && apt-ftparchive packages . >Packages && apt-ftparchive release . >../Release)
mv Release repository

check_as_root "install, upgrade and remove" <<'EOF'
cp -r repository /srv
rm -rf /etc/apt
mkdir -p /etc/apt/{apt.conf.d,preferences.d} /var/log/apt
echo 'deb [trusted=yes] file:/srv/repository ./' >/etc/apt/sources.list
quietly() { "$@" >log 2>&1 || { cat log && false; }; }
quietly apt-get update
quietly apt-get install -y greeter=1
greeting && greeter
quietly apt-get install -y greeter
greeter && cat /var/log/configured
quietly apt-get purge -y greeter greeting
[[ -e /usr/bin/greeter ]] || echo gone
--- prints
greeting 1
greeter 1
greeter 2
greeting
greeter
greeter
gone
EOF

check "a directory of the lower layer is renamed" <<'EOF'
python3 -c 'import os; os.rename("greeter-1", "moved")'
moved/usr/bin/greeter
[[ -e greeter-1 ]] || echo gone
--- prints
greeter 1
gone
EOF
