name: Build

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

env:
  RUST_VERSION: "1.95"
  # The oldest macOS that Node 20 runs on.
  MACOSX_DEPLOYMENT_TARGET: "10.15"

jobs:
  binary:
    name: ${{ matrix.platform }}
    strategy:
      fail-fast: false
      matrix:
        include:
          # These images have glibc 2.28, the oldest that Node 20 runs on.
          - platform: linux-x64-gnu
            runner: ubuntu-24.04
            container: quay.io/pypa/manylinux_2_28_x86_64
          - platform: linux-arm64-gnu
            runner: ubuntu-24.04-arm
            container: quay.io/pypa/manylinux_2_28_aarch64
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
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    env:
      BUILD_AND_TRY: >-
        npm run build:profiled &&
        node __test__/package/fixtures/observe-and-cancel.mjs &&
        node __test__/package/fixtures/sqlite-job.cjs &&
        node __test__/package/fixtures/in-threads.cjs
    steps:
      - uses: actions/checkout@v4

      - if: ${{ !matrix.alpine }}
        uses: actions/setup-node@v4
        with:
          node-version: 20
      - if: ${{ !matrix.alpine }}
        uses: dtolnay/rust-toolchain@master
        with:
          toolchain: ${{ env.RUST_VERSION }}
          components: llvm-tools
      - if: ${{ !matrix.alpine }}
        name: Build and try the binary
        shell: bash
        run: sh -c "$BUILD_AND_TRY"

      # The runner has that runtime, so trying the binary here cannot tell.
      - if: ${{ runner.os == 'Windows' }}
        name: Check that the binary needs no Visual C++ runtime
        shell: bash
        run: test "$(grep --count --text --ignore-case 'vcruntime[0-9_]*\.dll' conveyor.*.node)" = 0

      # Not a job container: actions cannot run inside Alpine on arm64.
      - if: ${{ matrix.alpine }}
        name: Build and try the binary on Alpine
        run: >-
          docker run --rm --volume "$PWD:/conveyor" --workdir /conveyor "rust:$RUST_VERSION-alpine"
          sh -c "apk add build-base nodejs npm && rustup component add llvm-tools && $BUILD_AND_TRY"

      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.platform }}
          path: conveyor.${{ matrix.platform }}.node
          if-no-files-found: error
