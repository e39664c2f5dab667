# Sourced by the other tools. `ensure_venv [EXTRAS]` makes .venv and installs the project at the tested pins.
ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
VENV="$ROOT/.venv"

ensure_venv() {
    local extras="${1:-}" python="${PYTHON:-python3}"
    local stamp="$VENV/.installed-$( (echo "$ROOT $extras"; cat "$ROOT/pyproject.toml" "$ROOT/tools/constraints.txt") | cksum | cut -d' ' -f1)"
    [ -e "$stamp" ] && return
    if [ ! -x "$VENV/bin/pip" ]; then
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "pipeline needs Python 3.11 or newer. Set PYTHON to one, as in PYTHON=python3.12 $0" >&2
            exit 1
        fi
        "$python" -m venv "$VENV"
    fi
    echo "Installing into $VENV ..." >&2
    (cd "$ROOT" && "$VENV/bin/pip" install --quiet --constraint tools/constraints.txt --editable ".${extras:+[$extras]}") >&2
    touch "$stamp"
}

# flatland-rl pins numpy<2. Its environment holds only what differs, and finds the rest, torch included, in .venv.
FLATLAND_VENV="$VENV/flatland"

ensure_flatland_venv() {
    local stamp="$FLATLAND_VENV/.installed-$( (echo "$ROOT"; cat "$ROOT/tools/flatland.txt") | cksum | cut -d' ' -f1)"
    [ -e "$stamp" ] && return
    local packages='import sysconfig; print(sysconfig.get_path("purelib"))'
    "$VENV/bin/python" -m venv --clear --without-pip "$FLATLAND_VENV"
    # Without a compiler, flatland-rl uses its Python sources and skips the slowest part of its build.
    CC=false "$VENV/bin/pip" --python "$FLATLAND_VENV/bin/python" install --quiet --no-deps \
        --requirement "$ROOT/tools/flatland.txt" >&2
    "$VENV/bin/python" -c "$packages" | sed 's/.*/import site; site.addsitedir(r"&")/' \
        >"$("$FLATLAND_VENV/bin/python" -c "$packages")/shared.pth"
    touch "$stamp"
}
