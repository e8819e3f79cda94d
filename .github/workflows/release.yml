name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    uses: ./.github/workflows/build.yml

  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: npm
    permissions:
      contents: read
      id-token: write # signs the provenance
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - name: Check that the tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node --print 'require("./package.json").version')"
      - uses: actions/download-artifact@v4
        with:
          pattern: binary-*
          merge-multiple: true
      - run: npm ci --ignore-scripts
      - run: npm run build:js
      - run: node scripts/pack.mjs --all-platforms > "$RUNNER_TEMP/tarballs"
      # npm authenticates by trusted publishing, so the repository holds no token.
      - run: xargs -L1 npm publish --provenance --access public < "$RUNNER_TEMP/tarballs"
