# The library: linters, checks, benchmarks and fuzzing.

OLDEST_PYTHON=3.10
NEWEST_PYTHON=3.15

# Tests that need nothing but pytest, and so run in Pyodide too.
PORTABLE_TESTS=(tests/{bpe,chat,schema,wire,render,parse,openai,lint,files,vocab/test_sources.py,test_{calls,encoding,rollout}.py})
# Those, and the ones that also need processes or sockets.
BARE_TESTS=(
  tests/{bpe,chat,schema,wire,render,parse,openai,lint,files,vocab,test_{calls,encoding,rollout}.py}
  tests/{cli,doctor,evaluation,inference,dataset/test_command.py,test_{one_prompt,package}.py}
)

lint_python() {
  environment library
  "$BIN/ruff" check .
  "$BIN/ruff" format --check .
  "$BIN/lint-imports" >"$BUILD/imports.log" || { cat "$BUILD/imports.log"; return 1; }
}

lint_test() {
  lint_python
  worker_environment # It holds the engines, whose types mypy reads.
  "$BIN/mypy"
  web_lint
}

library_quick() {
  lint_python
  "$BIN/pytest" -q -n auto -m "not slow" "${BARE_TESTS[@]}" tests/reference
}

library_test() {
  local version python
  web_dependencies # Pyodide, the TypeScript compiler and Zod.
  environment library
  "$BIN/pytest" -q -n auto "${BARE_TESTS[@]}" \
    tests/{reference,typescript,dataset/test_ecosystem.py,test_docs.py}

  say "the oss dialect, against oss-harmony"
  environment oss
  "$BIN/pytest" -q tests/oss

  for version in $OLDEST_PYTHON $NEWEST_PYTHON; do
    say "the library on Python $version, with no other package"
    if python=$(find_python "$version"); then
      environment "bare-$version" "$python" bare
      # The commands take a process each, so they run only on the oldest, where more can be missing.
      if [[ $version == "$OLDEST_PYTHON" ]]; then
        "$BIN/pytest" -q -m "not slow" "${BARE_TESTS[@]}"
      else
        "$BIN/pytest" -q -m "not slow" "${PORTABLE_TESTS[@]}" tests/{inference,test_package.py}
      fi
    elif [[ -n ${CI:-} ]]; then
      fail "no Python $version: put one on PATH, or install uv or micromamba"
    else
      say "left out: there is no Python $version, and no uv or micromamba to fetch one"
    fi
  done

  say "the library in Pyodide"
  environment bare
  node tests/pyodide/run.mjs "$("$BIN/python" -c 'import site; print(site.getsitepackages()[0])')" \
    -q "${PORTABLE_TESTS[@]}"
}

# The chat template, and training with TRL and mlx-lm, which the engines' environment holds.
training_test() {
  worker_environment
  "$BIN/python" -m pytest --quiet --timeout 600 tests/training
}

library_bench() {
  environment bench
  "$BIN/python" -m compileall -q harmony "$BUILD/envs/bench" >/dev/null || true # As pip would.
  "$BIN/python" -m benchmarks.library
  "$BIN/python" -m benchmarks.scaling
  worker_environment
  "$BIN/python" -m benchmarks.dataset
}

library_fuzz() {
  web_dependencies
  environment library
  export HARMONY_FUZZ_EFFORT=${HARMONY_FUZZ_EFFORT:-30} HARMONY_FUZZ_SEED=${HARMONY_FUZZ_SEED:-$RANDOM}
  say "HARMONY_FUZZ_EFFORT=$HARMONY_FUZZ_EFFORT HARMONY_FUZZ_SEED=$HARMONY_FUZZ_SEED"
  "$BIN/pytest" -q -n auto "${PORTABLE_TESTS[@]}" tests/{reference,typescript}
}
