name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  # Linux builds the other systems' wheels, and those systems only install and test them.
  kit:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      matrix:
        platform: [windows-x86_64, macos-arm64]
    steps:
      - uses: actions/checkout@v4
      - run: make kit PLATFORM=${{ matrix.platform }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: build/kit

  installed:
    needs: kit
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: windows-x86_64, system: windows-latest }
          - { platform: macos-arm64, system: macos-latest }
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: kit
      - run: python -m pip install pytest "$(ls kit/oneop-*.whl)[onnx,jax,compiler]" kit/gallery-*.whl
      - run: python -m pytest tests/installed --kit=kit
