# Pushing a tag such as v0.1.0 drafts a release with the .deb, the tarball and their checksums.
name: Release
on:
  push:
    tags: ["v[0-9]*"]
permissions:
  contents: read
jobs:
  build:
    # The packages run on systems as new as this one, so it is the oldest on offer.
    runs-on: ubuntu-22.04
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: The tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)"
      - run: make dist
      - run: scripts/try-install release deb tarball
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/dist/
          if-no-files-found: error
  # Apart from the build, so that no dependency's code runs with the right to write.
  draft:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - run: sha256sum --check SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes -- *
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
