#!/usr/bin/env bash
# Makes the runs behind docs/results.md and docs/performance.md, in about half an hour on a quiet machine.
# Name steps to run only those. `calls` and `capacity` need REPLAY_TEST_DATA; only their summaries are kept.
set -euo pipefail
cd "$(dirname "$0")/.."
out=results/reference
main=far15+far15_gen30
published_cadence=$main:continuous:fp32
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export REPLAY_CACHE=$scratch/cache

fresh() { rm -rf "${out:?}/$1" && mkdir -p "$out/$1"; }

bundled() {
  fresh bundled
  replay --out $out/bundled
  rm $out/bundled/*/.lock
}

calls() {
  fresh calls
  local kept=$PWD/$out/calls set=$REPLAY_TEST_DATA/calls/silences.csv server
  replay serve --port 18087 &
  server=$!
  (
    cd "$scratch"
    replay --scenarios "$set" --paced 0 --json --analyzer timer:1.2 --analyzer grace \
      --analyzer http://127.0.0.1:18087 --analyzer far15 --analyzer $main >"$kept/analyzers.json"
    replay --scenarios "$set" --paced 0 --json --baseline none --analyzer far15 --analyzer $main \
      --stt-latency 0 --stt-latency 0.3 >"$kept/agent.json"
  ) || { kill $server; return 1; }
  kill $server
}

cost() {
  fresh cost
  replay profile --analyzer $main --analyzer $published_cadence --seconds 100 --out $out/cost
}

capacity() {
  fresh capacity
  replay profile --analyzer $main --scenarios "$REPLAY_TEST_DATA/interviews/test.csv" --calls max --seconds 10 --out $out/capacity
}

soak() {
  fresh soak
  replay profile --analyzer $main --soak 6 --repeats 1 --out $out/soak
}

for step in ${*:-bundled calls cost capacity soak}; do "$step"; done
