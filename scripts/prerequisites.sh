# What the commands need from the machine. Each looks for all of it before any long step.

OLDEST_NODE=20

GET_MICROMAMBA='"${SHELL}" <(curl -L micro.mamba.pm/install.sh)'

# missing PROGRAM=PACKAGE... prints the Debian packages of the programs that are not there.
missing() {
  local pair
  for pair in "$@"; do
    command -v "${pair%%=*}" >/dev/null || printf ' %s' "${pair#*=}"
  done
}

need_python() {
  local python=${PYTHON:-python3}
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
    fail "Python 3.10 or later is needed. Install one, or name it: PYTHON=python3.12 ./build.sh"
  "$python" -c 'import ensurepip' 2>/dev/null ||
    fail "$python cannot make virtual environments. On Debian: sudo apt-get install python3-venv"
}

has_node() {
  local version
  command -v npm >/dev/null && version=$(node --version) || return 1
  version=${version#v}
  [[ ${version%%.*} -ge $OLDEST_NODE ]]
}

# Uses the machine's Node, or else installs one under .build/.
need_node() {
  has_node && return
  export PATH=$BUILD/node/bin:$PATH
  if ! has_node && command -v micromamba >/dev/null; then
    say "installing Node.js"
    micromamba create --quiet --yes --prefix "$BUILD/node" -c conda-forge 'nodejs=22' >&2
    hash -r
  fi
  has_node || fail "Node.js $OLDEST_NODE or later is needed, with npm. Install it with" \
    '`brew install node`, `sudo apt-get install nodejs npm`, or from https://nodejs.org'
}

# going_without WHAT COMMAND says which checks cannot run, and how to have them. In CI it fails.
going_without() {
  [[ -z ${CI:-} ]] || fail "the checks need $1: $2"
  say "the checks that need $1 will be left out. To have them: $2"
}

# need_for_tests PART...
need_for_tests() {
  local packages
  need_node
  command -v micromamba >/dev/null ||
    going_without "micromamba, which brings llama.cpp, Ollama and other Pythons" "$GET_MICROMAMBA"
  [[ " $* " == *" web "* ]] || return 0
  packages=$(missing "${HARMONY_CHROMIUM:-chromium}=chromium" "${HARMONY_FIREFOX:-firefox-esr}=firefox-esr")
  packages+=$(missing xvfb-run=xvfb xauth=xauth)
  compgen -G "${HARMONY_WEBKIT:-/usr/lib/*/webkit*/MiniBrowser}" >/dev/null || packages+=" webkit2gtk-driver"
  [[ -z $packages ]] || going_without "more browsers" "sudo apt-get install$packages"
}
