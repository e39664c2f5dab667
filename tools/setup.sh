# Sourced by the other tools. `ensure_venv [EXTRAS]` makes .venv and installs the project at the tested pins.
ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
VENV="$ROOT/.venv"

ensure_venv() {
    local extras="${1:-}" stamp
    stamp="$(stamp_of "$extras")"
    [ -e "$stamp" ] && return
    create_venv
    pip_install --editable ".${extras:+[$extras]}"
    touch "$stamp"
}

# The tests need some 130 packages, which uv unpacks several times as fast as pip. Torch is left to pip, whose
# configuration decides between a CPU build and a CUDA one.
ensure_test_venv() {
    local stamp torch compile=--no-compile
    stamp="$(stamp_of test)"
    [ -e "$stamp" ] && return
    if [ -n "${PYTHONDONTWRITEBYTECODE:-}" ]; then
        compile=--compile # Python will not keep the bytecode of what it imports
    fi
    create_venv
    pip_install "$compile" --no-deps torch &
    torch=$!
    pip_install "$compile" uv
    uv_install "$VENV" "$compile" --excludes <(echo torch) --constraint tools/constraints.txt --editable ".[test]"
    wait "$torch"
    pip_install "$compile" torch # its dependencies
    touch "$stamp"
}

# Prints the name of the file that marks an install of these extras as up to date.
stamp_of() {
    echo "$VENV/.installed-$( (echo "$ROOT $1"; cat "$ROOT/pyproject.toml" "$ROOT/tools/constraints.txt") | cksum | cut -d' ' -f1)"
}

create_venv() {
    local python="${PYTHON:-python3}"
    if [ ! -x "$VENV/bin/pip" ]; then
        if ! "$python" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))'; then
            echo "pipeline needs Python 3.11, 3.12 or 3.13. Set PYTHON to one, as in PYTHON=python3.12 $0" >&2
            exit 1
        fi
        "$python" -m venv "$VENV"
    fi
    echo "Installing into $VENV ..." >&2
}

pip_install() {
    (cd "$ROOT" && "$VENV/bin/pip" install --quiet --constraint tools/constraints.txt "$@") >&2
}

# uv_install ENVIRONMENT [arguments]
uv_install() {
    (cd "$ROOT" && "$VENV/bin/uv" pip install --quiet --python "$1/bin/python" "${@:2}") >&2
}

# flatland-rl pins numpy<2. Its environment holds only what differs, and finds the rest, torch included, in .venv.
FLATLAND_VENV="$VENV/flatland"

ensure_flatland_venv() {
    local stamp="$FLATLAND_VENV/.installed-$( (echo "$ROOT"; cat "$ROOT/tools/flatland.txt") | cksum | cut -d' ' -f1)"
    [ -e "$stamp" ] && return
    local packages='import sysconfig; print(sysconfig.get_path("purelib"))'
    "$VENV/bin/python" -m venv --clear --without-pip "$FLATLAND_VENV"
    # Without a compiler, flatland-rl uses its Python sources and skips the slowest part of its build.
    CC=false uv_install "$FLATLAND_VENV" --no-deps --requirement tools/flatland.txt
    "$VENV/bin/python" -c "$packages" | sed 's/.*/import site; site.addsitedir(r"&")/' \
        >"$("$FLATLAND_VENV/bin/python" -c "$packages")/shared.pth"
    touch "$stamp"
}
