#!/usr/bin/env bash
# Builds, serves, tests and measures the project. Every command does its own set-up in .build/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

# Environments are compiled as they are used; else every worker compiles torch, for ten seconds.
unset PYTHONDONTWRITEBYTECODE
source scripts/environments.sh
source scripts/prerequisites.sh
source scripts/library.sh
source scripts/web.sh
source scripts/worker.sh
source scripts/real.sh

usage() {
  cat <<'TEXT'
usage: ./build.sh [COMMAND]

  serve [--port N]  build the playground and serve it (the default)
  site              write the static site to dist/site/
  wheel             write three wheels to dist/: the package, the built site, and the browser's
  test [PART...]    all checks, or some of: lint library web worker training speech
  quick             the one-minute subset of the checks
  bench [PART...]   all benchmarks, or some of: library web worker speech
  fuzz [PART...]    long fuzz and load runs, or some of: library web worker
  real [PART...]    checks too large for CI, or some of: long vllm inspect full-size webgpu windows
TEXT
}

# each ACTION "ALL PARTS" [PART...] runs PART_ACTION for the parts named, or for all.
each() {
  local action=$1 all=$2 part
  shift 2
  for part in ${*:-$all}; do
    [[ " $all " == *" $part "* ]] || fail "$action has no part \"$part\"; it has: $all"
  done
  for part in ${*:-$all}; do
    say "$action: $part"
    "${part}_$action"
  done
}

# beside LOG FIRST SECOND runs two commands at once. What the second prints comes after the first's.
beside() {
  local log=$BUILD/$1.log second
  mkdir -p "$BUILD"
  set -m # Its own process group, so that a failure of the first stops all of it.
  $3 >"$log" 2>&1 </dev/null &
  second=$!
  set +m
  trap "kill -- -$second 2>/dev/null || true" EXIT
  $2
  wait $second || { cat "$log"; exit 1; }
  trap - EXIT
  cat "$log"
}

# What the later parts need, and lint does not.
set_up_beside_lint() {
  speech_environment
  (llama_server; ollama_server)
  test_clients
  environment web
  site_environment
}

first_half() { each test "$TEST_PARTS" library speech training; }
second_half() { each test "$TEST_PARTS" worker; }

# Each of these keeps one core busy, so they run in pairs. The browsers need both.
test_all() {
  beside set-up lint_test set_up_beside_lint
  beside worker-checks first_half second_half
  each test "$TEST_PARTS" web
}

TEST_PARTS="lint library web worker training speech"

command=serve
if [[ $# -gt 0 && $1 != --port* ]]; then
  command=$1
  shift
fi
case $command in
  help | -h | --help) usage; exit ;;
  test) need_python; need_for_tests ${*:-$TEST_PARTS} ;;
  serve | site | wheel | bench | fuzz | real) need_python; need_node ;;
  quick) need_python ;;
  *) usage >&2; exit 2 ;;
esac
case $command in
  serve) web_serve "$@" ;;
  site) web_site ;;
  wheel) web_wheel ;;
  test) if [[ $# -gt 0 ]]; then each test "$TEST_PARTS" "$@"; else test_all; fi ;;
  quick) library_quick ;;
  bench) each bench "library web worker speech" "$@" ;;
  fuzz) each fuzz "library web worker" "$@" ;;
  real) each real "long vllm inspect full-size webgpu windows" "$@" ;;
esac
