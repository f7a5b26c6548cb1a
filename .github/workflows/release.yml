# Builds every binary on its own processor, packs them all into each of two tarballs, and tries both on each platform.
name: Release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

env:
  RUST_VERSION: 1.95.0
  # The oldest that the package supports.
  NODE_VERSION: 20

defaults:
  run:
    shell: bash

jobs:
  build:
    name: Build ${{ matrix.platform }}
    strategy: &platforms
      fail-fast: false
      matrix:
        include:
          - platform: linux-x64-gnu
            runner: ubuntu-24.04
            container: quay.io/pypa/manylinux_2_28_x86_64
          - platform: linux-arm64-gnu
            runner: ubuntu-24.04-arm
            container: quay.io/pypa/manylinux_2_28_aarch64
          # Alpine runs under `docker run`, because actions cannot run in an Alpine job container on arm64.
          - platform: linux-x64-musl
            runner: ubuntu-24.04
            alpine: true
          - platform: linux-arm64-musl
            runner: ubuntu-24.04-arm
            alpine: true
          - platform: darwin-x64
            runner: macos-15-intel
          - platform: darwin-arm64
            runner: macos-15
          - platform: win32-x64-msvc
            runner: windows-2025
            # So that users need no Visual C++ runtime.
            rustflags: -C target-feature=+crt-static
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          persist-credentials: false
      - &setup-node
        if: ${{ !matrix.alpine }}
        uses: actions/setup-node@249970729cb0ef3589644e2896645e5dc5ba9c38 # v6.5.0
        with:
          node-version: ${{ env.NODE_VERSION }}
      - if: ${{ !matrix.alpine }}
        uses: dtolnay/rust-toolchain@3c5f7ea28cd621ae0bf5283f0e981fb97b8a7af9 # master, 2026-03-27
        with:
          toolchain: ${{ env.RUST_VERSION }}
      - name: Build
        if: ${{ !matrix.alpine }}
        run: node scripts/build.mjs
        env:
          RUSTFLAGS: ${{ matrix.rustflags }}
      - name: Build in Alpine
        if: ${{ matrix.alpine }}
        run: >-
          docker run --rm --volume "$PWD:/project" --workdir /project --env RUSTFLAGS "rust:$RUST_VERSION-alpine"
          sh -c 'apk add --no-cache musl-dev nodejs npm && node scripts/build.mjs'
        env:
          # Rust links musl statically by default, and then cannot make a shared library.
          RUSTFLAGS: -C target-feature=-crt-static
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: binary-${{ matrix.platform }}
          path: prebuilds/prism-harness.${{ matrix.platform }}.node
          if-no-files-found: error
      - if: ${{ matrix.platform == 'linux-x64-gnu' }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: dist
          path: dist
          if-no-files-found: error

  pack:
    name: Pack
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          persist-credentials: false
      - name: Check that the tag is the package's version
        if: ${{ github.ref_type == 'tag' }}
        run: test "$GITHUB_REF_NAME" = "v$(jq -r .version package.json)"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: binary-*
          merge-multiple: true
          path: prebuilds
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: dist
          path: dist
      # `prepack` would replace the glibc 2.28 binary with one for this runner.
      - name: Pack
        run: |
          npm pkg delete scripts.prepack
          npm pack
          node scripts/pack-current.mjs
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: package
          path: '*.tgz'
          if-no-files-found: error

  smoke-test:
    name: Try ${{ matrix.platform }}
    needs: pack
    strategy: *platforms
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 10
    env:
      INSTALL_AND_TRY: cp scripts/smoke-test.mjs app && cd app && npm init --yes && npm install ./*.tgz && node smoke-test.mjs
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          persist-credentials: false
      - *setup-node
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: package
          path: app
      - name: Install and try
        if: ${{ !matrix.alpine }}
        run: eval "$INSTALL_AND_TRY"
      - name: Install and try in Alpine
        if: ${{ matrix.alpine }}
        run: docker run --rm --volume "$PWD:/project" --workdir /project "node:$NODE_VERSION-alpine" sh -c "$INSTALL_AND_TRY"
