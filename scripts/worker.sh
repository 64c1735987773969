# The worker and speech: checks, benchmarks and load runs.

worker_environment() { environment engines; }
speech_environment() { environment speech; }

# from_conda PROGRAM VARIABLE PACKAGE finds a program, or installs it from conda-forge, and puts its
# path in the variable.
from_conda() {
  local program=$1 variable=$2 package=$3 prefix=$BUILD/$3
  command -v "${!variable:-$program}" >/dev/null && return
  if [[ ! -x $prefix/bin/$program ]] && command -v micromamba >/dev/null; then
    say "installing $package"
    micromamba create --quiet --yes --prefix "$prefix" -c conda-forge "$package=*=cpu*" >&2
  fi
  if [[ -x $prefix/bin/$program ]]; then
    export "$variable=$prefix/bin/$program"
  else
    say "there is no $program, so the tests that need it are left out"
  fi
}

llama_server() { from_conda llama-server HARMONY_LLAMA_SERVER llama.cpp; }
ollama_server() { from_conda ollama HARMONY_OLLAMA ollama; }

# Installs Codex, Claude Code, opencode and the AI SDK, when their lock file has changed.
test_clients() {
  local stamp=tests/clients/node_modules/.installed-lock
  cmp -s tests/clients/package-lock.json $stamp && return
  say "installing the agents that the tests drive"
  (cd tests/clients && npm ci --loglevel=error >&2) || fail "npm ci failed in tests/clients/"
  cp tests/clients/package-lock.json $stamp
}

worker_test() {
  worker_environment
  llama_server
  ollama_server
  test_clients
  "$BIN/python" -m pytest --quiet --timeout 600 -m "$SELECTION" tests/worker tests/clients
}

speech_test() {
  speech_environment
  "$BIN/python" -m pytest --quiet --timeout 600 tests/speech
}

worker_bench() {
  worker_environment
  llama_server
  "$BIN/python" -m benchmarks.worker
}

speech_bench() {
  speech_environment
  "$BIN/python" -m benchmarks.speech
}

worker_fuzz() {
  worker_environment
  llama_server
  "$BIN/python" -m tests.worker.load
  local engines=$BIN
  speech_environment
  local speech=$BIN
  environment api-fuzz
  "$engines/python" -m tests.worker.fuzz "$BIN/schemathesis" "$speech"
}
