# The worker and speech: checks, benchmarks and load runs.

worker_environment() { environment engines; }
speech_environment() { environment speech; }

# llama_server finds llama.cpp for the GGUF and remote engines, or installs it from conda-forge.
llama_server() {
  local prefix=$BUILD/llama.cpp
  command -v "${HARMONY_LLAMA_SERVER:-llama-server}" >/dev/null && return
  if [[ ! -x $prefix/bin/llama-server ]] && command -v micromamba >/dev/null; then
    say "installing llama.cpp"
    micromamba create --quiet --yes --prefix "$prefix" -c conda-forge 'llama.cpp=*=cpu*' >&2
  fi
  if [[ -x $prefix/bin/llama-server ]]; then
    export HARMONY_LLAMA_SERVER=$prefix/bin/llama-server
  else
    say "there is no llama-server, so the GGUF and remote engines are left out"
  fi
}

# Installs Codex and the AI SDK, when their lock file has changed.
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
  test_clients
  "$BIN/python" -m pytest --quiet --timeout 600 tests/worker tests/clients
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
