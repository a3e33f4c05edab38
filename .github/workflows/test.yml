name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: Python ${{ matrix.python }}, ${{ matrix.targets }}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", targets: test soundness }
          - { python: "3.12", targets: test }
          - { python: "3.13", targets: test }
          - { python: "3.14", targets: test soundness }
          - { python: "3.14t", targets: threads }
          - { python: "3.15", targets: test soundness }
          - { python: "3.11", targets: lowest }
          - { python: "3.14", targets: installs }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run ${{ matrix.targets }}
