# A tag such as v0.1.0 is checked and built, and becomes a draft release for a maintainer to publish.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - name: The tag is the version, and the changelog has it
        run: |
          version=$(cargo pkgid queuebridge | sed 's/.*[#@]//')
          test "$GITHUB_REF_NAME" = "v$version"
          grep --line-regexp --fixed-strings "## $version" CHANGELOG.md
      - run: echo "$CONDA/condabin" >> "$GITHUB_PATH"
      - run: .ci/run
      - run: target/lint-programs/bin/cargo-deny --workspace check advisories

  build:
    strategy:
      matrix:
        # The oldest runners, because a binary needs the glibc that it was built with.
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          # `cargo install --git` cannot fetch from a shallow clone.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo xtask installs
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist/*.tar.gz*
          if-no-files-found: error

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Both Compose files become healthy
        run: |
          QUEUEBRIDGE_SECRET_ACCESS_KEY=$(openssl rand -hex 20)
          QUEUEBRIDGE_SECRETS_KEY=$(openssl rand -base64 32)
          POSTGRES_PASSWORD=$(openssl rand -hex 20)
          export QUEUEBRIDGE_SECRET_ACCESS_KEY QUEUEBRIDGE_SECRETS_KEY POSTGRES_PASSWORD
          for file in deploy/compose.yaml deploy/compose.cluster.yaml; do
            docker compose --file "$file" up --build --wait
            docker compose --file "$file" down --volumes
          done

  draft:
    needs: [check, build, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." ./*.tar.gz*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
