name: CI

on:
  push:
    branches: [main]
  pull_request:
  # The nightly TensorFlow, which brings the nightly Keras, shows a patch that has lapsed before a release does.
  schedule:
    - cron: "17 5 * * *"

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # Some test servers are Debian's packages and need root. The image also has Python, to install uv, and gcc.
    container: python:3.13-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # A test upgrades from an earlier commit.
      # For MinIO, the other servers from conda-forge, and the Pythons that run the tests.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # For Azurite.
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      # A test installs tffs from this checkout's git URL, and the container's user does not own the checkout.
      - run: git config --system --add safe.directory '*'
      - run: .ci/run
        if: github.event_name != 'schedule'
      - run: make tools && make matrix ARGS=3.13/nightly
        if: github.event_name == 'schedule'
