name: channel

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

# Two runs must not publish at once.
concurrency: channel

env:
  # What pip installs archtable from: a path, a wheel's URL, or a git URL with a tag.
  ARCHTABLE_SOURCE: .

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.matrix.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "${ARCHTABLE_SOURCE:?Set the repository variable ARCHTABLE_SOURCE}"
      - run: archtable generate --check
      - id: matrix
        run: echo "matrix=$(archtable matrix --json | jq -c '{include}')" >> "$GITHUB_OUTPUT"

  build:
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.platform == 'linux-aarch64' && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    env:
      RECIPE: ${{ matrix.recipe }}
      CUDA: ${{ matrix.cuda }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache@v4
        with:
          path: .tools/ccache
          key: ccache-${{ matrix.recipe }}-${{ matrix.cuda }}-${{ matrix.platform }}-${{ github.sha }}
          restore-keys: ccache-${{ matrix.recipe }}-${{ matrix.cuda }}-${{ matrix.platform }}-
      - run: pip install "$ARCHTABLE_SOURCE"
      - run: archtable build --recipe "$RECIPE" --recipe archtable --cuda "$CUDA" --wheels
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.recipe }}-${{ matrix.cuda }}-${{ matrix.platform }}
          path: dist

  # The channel lives on the branch `channel`, which any static host can serve.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$ARCHTABLE_SOURCE"
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          path: built
      - name: Check out the channel
        run: |
          if [ -n "$(git ls-remote origin refs/heads/channel)" ]; then
            git fetch --depth 1 origin channel
            git worktree add -b channel published FETCH_HEAD
          else
            git worktree add --orphan -b channel published
          fi
      - name: Audit, merge and index
        run: archtable publish built/* --to published
      - name: Push the channel
        working-directory: published
        run: |
          git add -- */
          git diff --cached --quiet && exit
          git -c user.name=channel -c user.email=channel@example.invalid commit -m "Publish $GITHUB_SHA"
          git push origin channel
