#!/usr/bin/env bash
# cargo and rustc, with a build script, a dependency and tests.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/../harness.bash"

mkdir -p {program,library}/src
printf '%s\n' '[package]' 'name = "library"' 'version = "0.1.0"' >library/Cargo.toml
echo 'pub fn square(number: u64) -> u64 { number * number }' >library/src/lib.rs
printf '%s\n' '[package]' 'name = "program"' 'version = "0.1.0"' 'edition = "2021"' \
  '[dependencies]' 'library = { path = "../library" }' >program/Cargo.toml
echo 'fn main() { println!("cargo:rustc-env=LABEL=squares"); }' >program/build.rs
cat >program/src/main.rs <<'EOF'
fn sum() -> u64 {
    let threads: Vec<_> = (1..=10).map(|n| std::thread::spawn(move || library::square(n))).collect();
    threads.into_iter().map(|thread| thread.join().unwrap()).sum()
}

fn main() {
    println!("{} {}", env!("LABEL"), sum());
}

#[test]
fn sums() {
    assert_eq!(sum(), 385);
}
EOF

check "build and test" <<'EOF'
export CARGO_HOME=$PWD/home
cd program
cargo build --quiet --offline --release
target/release/program
cargo test --quiet --offline | grep -o 'test result: ok. 1 passed'
--- prints
squares 385
test result: ok. 1 passed
EOF
