#!/usr/bin/env bash
# Makes the runs behind the README, docs/results.md and docs/performance.md. It needs a quiet machine.
# Name steps to run only those. All but `bundled` need REPLAY_TEST_DATA, and only their summaries are kept.
set -euo pipefail
cd "$(dirname "$0")/.."
out=$PWD/results/reference
main=far15+far15_gen30
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export REPLAY_CACHE=$scratch/cache

bundled() {
  rm -rf "$out/bundled"
  replay --out results/reference/bundled
  rm "$out"/bundled/*/.lock
}

# Keeps the JSON of a command on a set of real calls, under a name.
summary() {
  local name=$1 set=$2
  shift 2
  mkdir -p "$out/real"
  (cd "$scratch" && replay "$@" --scenarios "$REPLAY_TEST_DATA/$set" --json) >"$out/real/$name.json"
}

outcomes=(--paced 0 --cpu-scale 0 --stt-latency 0.3 --analyzer timer:1.2 --analyzer far15 --analyzer "$main")
interviews() { summary interviews interviews/test.csv "${outcomes[@]}" --by tag; }
calls() { summary calls calls-b/silences.csv "${outcomes[@]}"; }
cost() { summary cost interviews/test.csv profile --analyzer $main --repeats 2; }
capacity() { summary capacity interviews/test.csv profile --analyzer $main --calls max --seconds 10; }

for step in ${*:-bundled interviews calls cost capacity}; do "$step"; done
