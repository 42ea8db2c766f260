# Shared by the scripts beside it, which run from the repository's root.

export PIP_DISABLE_PIP_VERSION_CHECK=1

need_packages() {
    missing=
    for package in "$@"; do
        dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "No apt here. Make sure that this system has its own form of:$missing" >&2
        return 0
    fi
    echo "Installing$missing" >&2
    if [ "$(id -u)" = 0 ]; then as_root=; else as_root=sudo; fi
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes $missing >/dev/null
}

make_environment() {
    [ ! -x .venv/bin/pip ] || return 0
    python="${PYTHON:-python3}"
    "$python" -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    # A Jetson's TensorRT is installed for the system's Python only.
    if [ -e /etc/nv_tegra_release ]; then shared=--system-site-packages; else shared=; fi
    echo "Installing into .venv" >&2
    "$python" -m venv $shared .venv
}
