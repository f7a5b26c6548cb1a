#!/bin/sh
# Type-checks and lints the workspace for Windows and macOS, from x86-64 Linux. Needs micromamba.
# Default features are off because they compile C, which would need a cross compiler.
set -eu
cd "$(dirname "$0")/.."

version=1.96.0
toolchain="$PWD/target/platforms/rust-$version"

if [ ! -x "$toolchain/bin/cargo" ]; then
  MAMBA_ROOT_PREFIX="$PWD/target/platforms/downloads" micromamba create --quiet --yes --no-deps \
    --prefix "$toolchain" --channel conda-forge \
    "rust=$version" \
    "rust-std-x86_64-unknown-linux-gnu=$version" \
    "rust-std-x86_64-pc-windows-msvc=$version" \
    "rust-std-aarch64-apple-darwin=$version"
fi

# Not `cargo clippy`, which prefers the copy that rustup installed.
PATH="$toolchain/bin:$PATH" cargo-clippy clippy --workspace --all-targets --no-default-features --locked --keep-going \
  --target x86_64-pc-windows-msvc --target aarch64-apple-darwin --target-dir target/platforms/build -- -D warnings
