name: test

on: [push, pull_request, workflow_dispatch]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-15, sandbox: seatbelt }
          - { os: macos-26, sandbox: seatbelt }
          - { os: ubuntu-24.04, sandbox: bubblewrap }
          - os: ubuntu-24.04
            sandbox: landlock
            tests: tests/sandbox tests/self_checks/test_matrix.py tests/attempt tests/workspaces
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      REPLAY_SANDBOX: ${{ matrix.sandbox }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v4
        with:
          node-version: "22"
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow user namespaces on this throwaway machine
        if: matrix.sandbox == 'bubblewrap'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/demo
      - name: Start the sandbox in steps
        if: ${{ !cancelled() }}
        run: .venv/bin/replay doctor --bundle runs/doctor.zip
      - name: Sweep the profiles
        if: ${{ !cancelled() }}
        run: .venv/bin/replay matrix --out runs/matrix
      - name: Install the real agents
        if: ${{ !cancelled() && !matrix.tests }}
        run: scripts/install-test-tools .tools
      - name: Run the tests
        if: ${{ !cancelled() }}
        run: scripts/test --all ${{ matrix.tests }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: matrix-${{ matrix.os }}-${{ matrix.sandbox }}
          path: runs/
