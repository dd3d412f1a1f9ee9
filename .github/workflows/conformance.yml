# Runs the suite in shards, merges them, and shows the result. To gate your own backend, copy this
# file and change the lines that say so. docs/ci.md explains each step.
name: conformance

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  # Change: where gradspec is, such as a checkout of it or a wheel.
  GRADSPEC: .
  GRADSPEC_CACHE: ${{ github.workspace }}/.gradspec-store
  SIZE: ${{ github.event_name == 'pull_request' && 'standard' || 'full' }}

jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      # Change: build or install your backend in place of this one.
      - run: pip install torch==2.13.0 "$GRADSPEC"
      # A cache cannot be updated, so each run saves a new one and restores the latest.
      - uses: actions/cache@v6
        with:
          path: ${{ env.GRADSPEC_CACHE }}
          key: gradspec-${{ matrix.shard }}-${{ env.SIZE }}-${{ github.run_id }}
          restore-keys: |
            gradspec-${{ matrix.shard }}-${{ env.SIZE }}-
            gradspec-${{ matrix.shard }}-
      # Change: add -b, --device or --import, and --expect expectations.txt.
      - run: gradspec run --size "$SIZE" --shard ${{ matrix.shard }}/${{ strategy.job-total }} --out results
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: results/results.json
          retention-days: 1

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install "$GRADSPEC"
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: shards
      - run: gradspec report shards/* --out report
      - run: cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
        if: ${{ !cancelled() }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: gradspec-report
          path: report
      # So that this one job can be the required check.
      - name: Fail if a shard did
        if: ${{ needs.shard.result != 'success' }}
        run: exit 1
