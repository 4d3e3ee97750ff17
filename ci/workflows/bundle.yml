# An example for your own project: build, bundle, check and upload. Copy it to .github/workflows/.
# It passes actionlint, but it has never been run.
#
# It expects a recipe.toml and its nativepkg.lock at the top of the repository, and the
# repository variable NATIVEPKG: what pip should install, such as a git+https:// address.
name: Bundle

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  bundle:
    runs-on: windows-2022
    env:
      NATIVEPKG: ${{ vars.NATIVEPKG }}
      NATIVEPKG_CACHE: ${{ github.workspace }}\.nativepkg-cache
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install "$env:NATIVEPKG"
      - uses: actions/cache@v4
        with:
          path: ${{ env.NATIVEPKG_CACHE }}
          key: nativepkg-${{ hashFiles('nativepkg.lock') }}
      - name: Configure
        run: cmake -B build "-DCMAKE_MODULE_PATH=$(nativepkg cmake-dir)"
      - name: Build
        run: cmake --build build --config Release
      - name: Bundle
        run: nativepkg bundle recipe.toml --locked --format zip --report github
      - name: Check the zip that customers get
        run: nativepkg check dist/*.zip --strict --report github --html report.html
      - name: Run it
        run: nativepkg test dist/*.zip
      - uses: actions/upload-artifact@v4
        with:
          name: bundle
          path: |
            dist/*.zip
            dist/*.cdx.json
            dist/SHA256SUMS
          compression-level: 0
          if-no-files-found: error
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report.html
          if-no-files-found: ignore
