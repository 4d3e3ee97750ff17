# nativepkg's own tests on a real Windows runner. Copy it to .github/workflows/ to use it.
# It passes actionlint, but it has never been run.
name: Windows

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: windows-2022 # Its image has LLVM, MinGW, 7-Zip and Git.
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.x"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install the tools
        run: |
          choco install --no-progress --yes graphviz unzip zip
          python -m pip install --editable ".[test]"
          Add-Content $env:GITHUB_PATH "$env:ProgramFiles\Graphviz\bin"
      - name: Share a folder for the tests of UNC paths
        run: |
          $folder = New-Item -ItemType Directory "$env:RUNNER_TEMP\share"
          New-SmbShare -Name lab -Path $folder -FullAccess $env:USERNAME
          Add-Content $env:GITHUB_ENV "NATIVEPKG_TEST_SHARE=\\$env:COMPUTERNAME\lab"
      - name: Limit paths to 260 characters, as a new Windows does
        run: Set-ItemProperty HKLM:\SYSTEM\CurrentControlSet\Control\FileSystem LongPathsEnabled 0
      - run: mypy
      # The stand-ins for Linux binaries need Linux's `as` and `ld`.
      - run: pytest -n auto -m "not slow or main_job" $(grep -rl lab.elf tests | sed s/^/--ignore=/)
        shell: bash # For `sha256sum`.
