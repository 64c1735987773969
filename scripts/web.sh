# The site: building, serving, checks and benchmarks.

# Installs web/node_modules, development tools included, when the lock file has changed.
web_dependencies() {
  local stamp=web/node_modules/.installed-lock
  cmp -s web/package-lock.json $stamp && return
  say "installing the web packages"
  (cd web && npm ci --loglevel=error >&2) || fail "npm ci failed in web/"
  cp web/package-lock.json $stamp
}

# Sets SITE_BIN to an environment with the package and the tools that the site is built with.
site_environment() {
  local python
  if python=$(find_python 3.14); then
    environment site "$python"
  else
    environment site-uncompiled "" site
  fi
  SITE_BIN=$BIN
}

web_serve() {
  site_environment
  exec "$SITE_BIN/harmony" playground "$@"
}

web_site() {
  site_environment
  rm -rf dist/site
  env -u HARMONY_SITE "$SITE_BIN/harmony" playground --output dist/site
}

# The browser's wheel has the library's file name, so it gets a folder of its own.
web_wheel() {
  web_site
  rm -rf dist/*.whl dist/browser
  "$SITE_BIN/python" -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist .
  "$SITE_BIN/python" -c 'from pathlib import Path
from harmony.site import prebuilt, wheel
prebuilt.write_site_wheel(Path("dist/site"), Path("dist"))
wheel.write_browser_wheel(Path("dist/browser"))'
  ls dist/*.whl dist/browser/*.whl
}

web_lint() {
  web_dependencies
  (cd web && npm run --silent lint)
}

# Builds the site, and sets BIN to the environment that drives it.
web_ready() {
  web_dependencies
  web_site
  environment web
  export HARMONY_SITE=$PWD/dist/site
}

# Run and Speak are tested against real workers, in the environments of scripts/worker.sh.
web_test() {
  worker_environment
  local worker=$BIN
  "$worker/python" -m tests.worker.tiny "$BUILD/models/tiny"
  llama_server
  ollama_server
  speech_environment
  local speech=$BIN
  web_ready
  (cd web && npm test --silent)
  "$BIN/pytest" -q tests/browser tests/site
  # A file's tests share a page, so they stay in one process.
  HARMONY_WORKER_BIN=$worker HARMONY_SPEECH_BIN=$speech \
    "$BIN/pytest" -q -n 2 --dist loadfile -m "$SELECTION" tests/web
}

# `./build.sh real webgpu`
webgpu_real() {
  web_ready
  "$BIN/pytest" -q tests/web/real_webgpu.py
}

web_bench() {
  web_ready
  "$BIN/python" -m benchmarks.browser
}

web_fuzz() {
  web_ready
  HARMONY_FUZZ_EXAMPLES=${HARMONY_FUZZ_EXAMPLES:-5000} \
    "$BIN/pytest" -q tests/browser tests/web/test_{share_format,random_walk}.py
}
