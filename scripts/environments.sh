# Python environments under .build/, each made on first use and again when its inputs change.

BUILD=$PWD/.build
# Which of the worker's and the browser's tests run, by their marks.
SELECTION="not long"

say() { printf '==> %s\n' "$*" >&2; }
fail() { printf 'build.sh: %s\n' "$*" >&2; exit 1; }

# find_python VERSION prints an interpreter of that version: from PATH, uv or micromamba.
# It returns 1 where there is none to be had.
find_python() {
  local version=$1 found prefix=$BUILD/pythons/$1
  if found=$("python$version" -c 'import ensurepip, sys; print(sys.executable)' 2>/dev/null); then
    echo "$found"
  elif [[ -x $prefix/bin/python ]]; then
    echo "$prefix/bin/python"
  elif command -v uv >/dev/null && uv python install --quiet --no-bin "$version" >&2; then
    uv python find --no-project "$version"
  elif command -v micromamba >/dev/null &&
    micromamba create --quiet --yes --prefix "$prefix" -c conda-forge "python=$version" >&2; then
    echo "$prefix/bin/python"
  else
    return 1
  fi
}

# environment NAME [PYTHON] [REQUIREMENTS] makes .build/envs/NAME from
# scripts/requirements/NAME.txt (or REQUIREMENTS.txt there) and sets BIN to its bin folder.
environment() {
  local name=$1 python=${2:-${PYTHON:-python3}} requirements=scripts/requirements/${3:-$1}.txt
  local folder=$BUILD/envs/$name stamp
  BIN=$folder/bin
  stamp=$({ echo "$PWD"; cat "$requirements"; sed '/^\[tool\./,$d' pyproject.toml; } | cksum)
  [[ -f $folder/stamp && $(<"$folder/stamp") == "$stamp" ]] && return
  say "setting up the $name environment"
  [[ -x $BIN/pip ]] || "$python" -m venv "$folder"
  "$BIN/python" -m pip install --quiet --quiet --disable-pip-version-check --no-compile \
    --requirement "$requirements" || fail "pip could not install $requirements"
  echo "$stamp" >"$folder/stamp"
}
