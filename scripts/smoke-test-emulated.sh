#!/bin/sh
# Cross-builds an unoptimised addon and runs smoke-test.mjs on it, from x86-64 Debian. Run `npm run build` first.
#
#   scripts/smoke-test-emulated.sh linux-arm64    # apt-get install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
#   scripts/smoke-test-emulated.sh win32-x64      # apt-get install wine wine64 gcc-mingw-w64-x86-64
#
# Both need micromamba. Further arguments go to the emulated Node in place of the smoke test.
set -eu
cd "$(dirname "$0")/.."

platform=${1:?give linux-arm64 or win32-x64}
shift
[ $# -gt 0 ] || set -- smoke-test.mjs

version=1.94.0
work="$PWD/target/platforms"
toolchain="$work/rust-$version"
node="$work/node-$platform"
app="$work/app-$platform"

from_conda() {
  MAMBA_ROOT_PREFIX="$work/downloads" micromamba create --quiet --yes --no-deps --channel conda-forge "$@"
}

build() {
  [ -x "$toolchain/bin/cargo" ] || from_conda --prefix "$toolchain" "rust=$version" "rust-src=$version" \
    "rust-std-x86_64-unknown-linux-gnu=$version" "rust-std-aarch64-unknown-linux-gnu=$version"
  # RUSTC_BOOTSTRAP allows -Z build-std. Cargo rebuilds some crates when it changes, so it is set for both platforms.
  PATH="$toolchain/bin:$PATH" RUSTC_BOOTSTRAP=1 CARGO_PROFILE_DEV_DEBUG=false \
    cargo build --locked --package prism-harness-napi --target-dir "$work/emulated" "$@"
}

# Lays out both packages as npm would install them, with the library $1 as the addon for the ABI $2.
install_packages() {
  rm -rf "$app"
  mkdir -p "$app/node_modules/prism-harness-native/prebuilds"
  cp scripts/smoke-test.mjs "$app"
  # Without a manifest of its own, the app would import the checkout that it is inside.
  echo '{}' > "$app/package.json"
  cd "$app/node_modules"
  cp -R "$OLDPWD/dist" "$OLDPWD/package.json" prism-harness-native
  cp "$work/emulated/$1" "prism-harness-native/prebuilds/prism-harness.$platform-$2.node"
  cp -R prism-harness-native prism-harness-native-current
  (cd prism-harness-native-current && npm pkg set name=prism-harness-native-current 'exports[.]=./dist/current.mjs')
  cd "$app"
}

# Unpacks Debian 13's arm64 Node and its libraries. Apt keeps its state in the same folder, so the system is unchanged.
unpack_arm64_node() {
  mkdir -p "$node/apt/lists/partial" "$node/apt/archives/partial"
  touch "$node/apt/status"
  echo 'deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian trixie main' \
    > "$node/apt/sources.list"
  set -- -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$node/apt" -o Dir::Cache="$node/apt" \
    -o Dir::State::status="$node/apt/status" -o Dir::Etc::SourceList="$node/apt/sources.list" -o Dir::Etc::SourceParts=-
  apt-get "$@" update
  apt-get "$@" install --download-only --no-install-recommends nodejs
  for package in "$node"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$node/root"; done
  ln -s usr/lib "$node/root/lib"
}

# conda-forge has Rust's standard library for Windows only with MSVC, whose SDK is not free. So this builds it for MinGW.
build_for_mingw() {
  stubs="$work/mingw-stubs"
  mkdir -p "$stubs"
  # build-std leaves out these two objects, which hold no code on x86-64.
  for object in rsbegin.o rsend.o; do x86_64-w64-mingw32-gcc -x c -c /dev/null -o "$stubs/$object"; done
  # napi-build links libnode.dll on MinGW, but the addon looks Node-API up at run time and takes nothing from it.
  x86_64-w64-mingw32-gcc -x c -shared /dev/null -o "$stubs/libnode.dll"
  export LIBNODE_PATH="$stubs" CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS="-L $stubs"
  build --target x86_64-pc-windows-gnu -Z build-std=std
}

# Rust gets random bytes from a library of Windows 10 that Wine 8 lacks. This one passes the call on to an older one.
add_random_library() {
  x86_64-w64-mingw32-gcc -x c -shared - -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" << 'C'
#include <windows.h>
#include <ntsecapi.h>
BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return RtlGenRandom(data, size); }
C
}

case $platform in
  linux-arm64)
    [ -e "$node/root/lib" ] || unpack_arm64_node
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    build --target aarch64-unknown-linux-gnu
    install_packages aarch64-unknown-linux-gnu/debug/libprism_harness_napi.so gnu
    qemu-aarch64 -L "$node/root" "$node/root/usr/bin/node" "$@"
    ;;
  win32-x64)
    [ -e "$node/node.exe" ] || from_conda --prefix "$node" --platform win-64 nodejs=20
    build_for_mingw
    install_packages x86_64-pc-windows-gnu/debug/prism_harness_napi.dll msvc
    export WINEPREFIX="$work/wine" WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml='
    wine winecfg -v win10
    add_random_library
    # Under Wine, Node cannot use a Unix pipe as a standard stream.
    trap 'cat output.txt' EXIT
    wine "$node/node.exe" "$@" < /dev/null > output.txt 2>&1
    ;;
  *)
    echo "$platform is not linux-arm64 or win32-x64" >&2
    exit 2
    ;;
esac
