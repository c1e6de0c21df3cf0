# shellcheck shell=bash
# What the scripts in tools/ share: the packages that each needs, and the build.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# shellcheck disable=SC2034 # Each script uses only the lists that it needs.
{
  build_packages=(g++ cmake ninja-build ccache libseccomp-dev libfmt-dev libcli11-dev
    libc-ares-dev libtomlplusplus-dev libgtest-dev libgmock-dev libzycore-dev nlohmann-json3-dev
    libmd-dev zlib1g-dev dpkg-dev python3)
  test_packages=(bash busybox-static curl gcc git golang-go iproute2 iputils-ping jq make
    musl-tools net-tools nodejs openssl procps python3-pip qemu-system-x86 redis-tools sqlite3 tar)
  test_packages+=(apt-utils bubblewrap fish gdb man-db openssh-client python3-venv screen strace tmux
    vim zsh)
  test_packages+=(python3-matplotlib python3-pandas)
  slow_packages=(cargo chromium default-jdk-headless libmaven-compiler-plugin-java
    libmaven-jar-plugin-java libmaven-resources-plugin-java libsurefire-java maven)
  engine_packages=(catatonit containerd containernetworking-plugins docker.io iptables podman
    python3-grpcio python3-protobuf python3-websocket runc slirp4netns tini uidmap)
  bench_packages=(bubblewrap gcc git golang-go iproute2 make nodejs python3-pip redis-tools sqlite3 tar)
  fuzz_packages=(clang libclang-rt-dev llvm)
  lint_packages=(clang-format clang-tidy git libclang-rt-dev mypy shellcheck)
}

installed() {
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

# Installs those of the named packages that are missing. All output goes to stderr, because stdout
# belongs to the command that the user asked for.
need() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not a Debian-like system; make sure that it has the likes of: $*" >&2
    return
  fi
  local package missing=() sudo=()
  for package in "$@"; do
    installed "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  echo "${sudo[*]:+sudo }apt-get install --no-install-recommends ${missing[*]}" >&2
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    echo "There is no sudo here. Run that line as root, and then try again." >&2
    return 1
  fi
  if [[ " ${missing[*]} " == *" busybox-static "* ]] && installed busybox; then
    echo "busybox-static takes the place of the busybox package, with the same commands." >&2
  fi
  {
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends "${missing[@]}"
  } </dev/null >&2
}

# Debian's versions of Boost conflict with each other, so keep whichever one is there.
need_build_packages() {
  local boost=()
  [[ -e /usr/include/boost/asio.hpp ]] || boost=(libboost-dev)
  need "${build_packages[@]}" "${boost[@]}" "$@"
}

need_test_packages() {
  need_build_packages "${test_packages[@]}" "${fuzz_packages[@]}"
  # NodeSource's nodejs includes npm, and conflicts with Debian's package of it.
  [[ -x /usr/bin/npm ]] || need npm
  [[ -x /usr/sbin/nginx || -x $root/build/unpacked/usr/sbin/nginx ]] || unpack nginx
  [[ -d $root/build/unpacked/boot ]] || unpack_kernel
  [[ -d $root/build/unpacked/engines ]] || unpack_engines
  [[ -d $root/build/unpacked/archives ]] || fetch_archives
  need_sdks
}

# E2B's and MCP's own clients, at the versions of the lock file.
need_sdks() {
  local directory=$root/build/unpacked/sdks
  ! cmp -s {"$root/tests/serve","$directory"}/package-lock.json || return 0
  rm -rf "$directory"{,.part}
  mkdir -p "$directory.part"
  cp "$root"/tests/serve/package{,-lock}.json "$directory.part"
  npm ci --prefix "$directory.part" --ignore-scripts --no-audit --no-fund </dev/null >&2 || return
  mv "$directory.part" "$directory"
}

need_slow_packages() {
  need "${slow_packages[@]}"
  [[ -x $root/build/conda/bin/uv ]] || from_conda "$root/build/conda" postgresql uv
}

# What tests/apps installs inside a sandbox, since on the machine it would be a way in.
fetch_archives() {
  local directory=$root/build/unpacked/archives
  rm -rf "$directory.part"
  download "$directory.part" libwrap0 openssh-server sudo || return
  mv "$directory.part" "$directory"
}

# For tests/engines, which lays this tree over the machine's own, and is skipped without it. It holds
# what apt would add to the machine, so an engine that is already installed is not fetched again.
unpack_engines() {
  local plan packages tree=$root/build/unpacked/engines
  if ! plan=$(LC_ALL=C apt-get install -s --no-install-recommends "${engine_packages[@]}"); then
    echo "The container engines are not to be had from apt, so their tests will be skipped." >&2
    return 0
  fi
  mapfile -t packages < <(awk '$1 == "Inst" && $3 !~ /^\[/ { print $2 }' <<<"$plan")
  rm -rf "$tree.part"
  mkdir -p "$tree.part"/{etc,usr}
  ((${#packages[@]} == 0)) || unpack_into "$tree.part" "${packages[@]}" || return
  chmod -R ug-s "$tree.part"
  mv "$tree.part" "$tree"
}

# For tests/qemu, which is skipped where apt knows no kernel of Debian's.
unpack_kernel() {
  local package
  package=$({ LC_ALL=C apt-cache depends linux-image-cloud-amd64 2>/dev/null || true; } |
    awk '$1 == "Depends:" && $2 ~ /^linux-image-/ { print $2 }')
  [[ -z $package ]] || unpack "$package"
}

# unpack PACKAGE: into build/unpacked, for what would be started or booted if it were installed.
unpack() {
  if ! command -v apt-get >/dev/null; then
    need "$1"
    return
  fi
  unpack_into "$root/build/unpacked" "$1"
}

# unpack_into DIRECTORY PACKAGE...
unpack_into() {
  local package
  download "$@" || return
  for package in "${@:2}"; do
    dpkg-deb -x "$1/$package"_*.deb "$1" && rm "$1/$package"_*.deb || return
  done
}

# download DIRECTORY PACKAGE...
download() {
  mkdir -p "$1"
  (cd "$1" && apt-get download -qq "${@:2}") >&2 || {
    echo "Could not download ${*:2}. Run apt-get update as root, and then try again." >&2
    return 1
  }
}

# from_conda PREFIX ARGUMENT...: for programs that Debian lacks, or would start as services.
from_conda() {
  if ! command -v micromamba >/dev/null; then
    echo "Install micromamba, which is needed to get this from conda-forge: ${*:2}" >&2
    return 1
  fi
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@" \
    </dev/null >&2
}

# Debian 12 has no ruff, so one that is not on the path comes from conda-forge.
need_ruff() {
  PATH+=:$root/build/ruff/bin
  ! command -v ruff >/dev/null || return 0
  if ! command -v micromamba >/dev/null; then
    echo "The lint needs ruff. Install it (pipx install ruff), or install micromamba." >&2
    return 1
  fi
  from_conda "$root/build/ruff" --no-deps ruff
}

# build PRESET [TARGET...]: silent when there is nothing to do.
build() {
  local preset=$1 dir=$root/build
  shift
  [[ $preset == default ]] || dir+=/$preset
  [[ -e $dir/build.ninja ]] || (cd "$root" && cmake --preset "$preset" --log-level=WARNING) >&2
  ninja -C "$dir" -j "$(nproc)" "$@" </dev/null |
    { grep --line-buffered -Ev '^ninja: (Entering|no work)|Re-checking globbed' || true; } >&2
}
