# Sourced by the scripts beside it. `use_environment [EXTRA]` moves to the top of the clone and puts .venv
# first on PATH, after making it or bringing it up to date if need be.

suitable_python() {
    local name
    for name in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11 python; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "streamvit needs Python 3.11 or later. Install it, or set PYTHON to its path." >&2
    return 1
}

use_environment() {
    cd "$(dirname "${BASH_SOURCE[0]}")/.."
    local stamp=".venv/installed${1:+-$1}" wanted python
    wanted="$(pwd -P; cat pyproject.toml)"
    if [[ ! -x .venv/bin/python || "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]]; then
        echo "Setting up $PWD/.venv; later runs reuse it." >&2
        if ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
            python="$(suitable_python)"
            "$python" -m venv .venv
        fi
        .venv/bin/python -m pip install --quiet --disable-pip-version-check --editable ".${1:+[$1]}" >&2
        echo "$wanted" >"$stamp"
    fi
    export PATH="$PWD/.venv/bin:$PATH"
}
