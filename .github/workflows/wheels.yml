# Builds the packages and tries each one. It publishes nothing.
name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  package:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # Each is built on its own architecture, so that it can be run there.
        include:
          - { name: linux-x86_64, runner: ubuntu-24.04 }
          - { name: linux-aarch64, runner: ubuntu-24.04-arm }
          - { name: macos-x86_64, runner: macos-15-intel }
          - { name: macos-aarch64, runner: macos-15 }
          - { name: windows-x86_64, runner: windows-2025 }
          - { name: sdist, runner: ubuntu-24.04 }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The oldest Python of the abi3 wheels, which the extension's `abi3-py310` feature sets.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - name: Build the wheel
        if: matrix.name != 'sdist'
        uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          manylinux: "2_28"
          rust-toolchain: stable
      - name: Build the sdist
        if: matrix.name == 'sdist'
        uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
          rust-toolchain: stable
      - name: Install it
        run: python -m pip install --prefer-binary dist/*
      - name: Run the demo, away from the source
        working-directory: ${{ runner.temp }}
        run: tenfold demo
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: dist
          if-no-files-found: error
