# Checks on other people's servers and platforms, and at the real model's size. They are too large
# for CI. Each says what it needs before it starts on anything long.

VLLM_VERSION=0.36.0
WINDOWS_PYTHON=3.12

# vLLM's wheel has no CPU kernels, so it is installed without its CUDA packages.
vllm_environment() {
  local folder=$BUILD/envs/vllm
  export HARMONY_VLLM=$folder/bin/vllm
  [[ -f $folder/stamp && $(<"$folder/stamp") == "$VLLM_VERSION" ]] && return
  say "setting up the vllm environment (3 GB)"
  "${PYTHON:-python3}" -m venv "$folder"
  local pip=("$folder/bin/python" -m pip install --quiet --quiet --no-compile
    --disable-pip-version-check --no-warn-conflicts)
  "${pip[@]}" --no-deps "vllm==$VLLM_VERSION"
  sed -n 's/^Requires-Dist: //p' "$folder"/lib/*/site-packages/vllm-*.dist-info/METADATA |
    grep -v 'extra ==' |
    grep -viE '^(torch|PyNv|flashinfer|tilelang|nvidia|nvtx|fastsafe|instanttensor|quack|tokenspeed|humming)' \
      >"$folder/needs.txt"
  "${pip[@]}" "$(grep '^torch==' scripts/requirements/engines.txt)" --requirement "$folder/needs.txt"
  echo "$VLLM_VERSION" >"$folder/stamp"
}

vllm_real() {
  worker_environment
  test_clients
  vllm_environment
  "$BIN/python" -m pytest --quiet --timeout 1200 tests/real/test_vllm.py
}

inspect_real() {
  environment inspect
  export HARMONY_INSPECT_BIN=$BIN
  worker_environment
  "$BIN/python" -m pytest --quiet --timeout 600 tests/real/test_inspect.py
}

long_real() {
  SELECTION=long
  worker_test
  web_test
}

full-size_real() {
  worker_environment
  llama_server
  "$BIN/python" -m tests.real.full_size
}

# Sets up Windows's Python under Wine, with the package's dependencies and pytest.
windows_environment() {
  local folder=$BUILD/windows
  export WINEPREFIX=$folder/wine WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml="
  [[ -f $folder/stamp ]] && return
  say "setting up Python for Windows"
  rm -rf "$folder"
  micromamba create --quiet --yes --prefix "$folder/python" --platform win-64 -c conda-forge \
    "python=$WINDOWS_PYTHON" >&2
  # Asking WMI for the platform aborts Wine, and `lib` would shadow Windows's own `Lib`.
  rm -rf "$folder/python/DLLs/_wmi.pyd" "$folder/python/lib"
  environment windows
  "$BIN/uv" pip install --quiet --python-platform windows --python-version $WINDOWS_PYTHON \
    --target "$folder/python/Lib/site-packages" --requirement pyproject.toml --extra serve pytest
  wine wineboot --init 2>&1 | cat
  wine winecfg -v win10 2>&1 | cat
  # Wheels built from Rust ask for this library, which Wine 8 lacks.
  printf 'LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng=advapi32.SystemFunction036\n' >"$folder/random.def"
  x86_64-w64-mingw32-ld --shared -e 0 "$folder/random.def" \
    -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"
  touch "$folder/stamp"
}

windows_real() {
  local packages
  packages=$(missing wine="wine wine64" x86_64-w64-mingw32-ld=binutils-mingw-w64-x86-64)
  [[ -z $packages ]] || fail "this needs Wine. On Debian: sudo apt-get install$packages"
  command -v micromamba >/dev/null || fail "this needs micromamba: $GET_MICROMAMBA"
  windows_environment
  # Under Wine, Python's standard streams must be pipes.
  echo | wine "$BUILD/windows/python/python.exe" -m pytest -q -p no:cacheprovider \
    "${BARE_TESTS[@]}" tests/real/test_serve_anywhere.py 2>&1 | cat
}
