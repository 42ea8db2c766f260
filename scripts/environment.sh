# Shared by the scripts beside it.

export PIP_DISABLE_PIP_VERSION_CHECK=1

refuse() {
    echo "$1" >&2
    exit 2
}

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

documented_install() {
    sed -n '/^## Install$/,/^##/{/^sudo /p}' docs/install.md | grep .
}

need_python() {
    python="${PYTHON:-python3}"
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
        refuse "hearwhere needs Python 3.10 or later, as JetPack 6 and Ubuntu 22.04 have."
    "$python" -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
}

make_environment() {
    [ ! -x .venv/bin/pip ] || return 0
    need_python
    echo "Installing into .venv" >&2
    "$python" -m venv .venv
}

# install_beside_system VENV CLONE PIP_ARGUMENTS...
# TensorRT and ROS need a venv that sees the system's packages. While pip runs it does not, since
# Ubuntu 22.04's setuptools and packaging break the build, and its old libraries would be kept.
# --system-site-packages would also run their .pth files, which put apt's protobuf before ours.
install_beside_system() {
    folder="$1" pins="$2/firmware_cfg/jetpack6.txt" status=0
    shift 2
    need_python
    if "$python" -c 'import sys; sys.exit(sys.version_info[:2] != (3, 10))'; then
        set -- "$@" --constraint "$pins"
    fi
    echo "Installing into $folder" >&2
    "$python" -m venv "$folder"
    link="$("$folder/bin/python" -c 'import site; print(site.getsitepackages()[0])')/system.pth"
    rm -f "$link"
    # Numba imports coverage where there is one, and fails on the system's old one.
    "$folder/bin/pip" install --quiet --use-pep517 "$@" 'coverage>=7.6.1' || status=$?
    "$python" -c 'import site; print(*site.getsitepackages(), sep="\n")' >"$link"
    return "$status"
}
