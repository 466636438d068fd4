# shellcheck shell=bash
# Sourced by scripts/run and scripts/test. Sets ROOT and VENV, and offers:
#
#   apt_install PACKAGE...   install those of the distribution's packages that are missing
#   ensure_venv [EXTRA]      make .venv, with clbackend and the extra (dev, verify or onnx) installed in it
#   ensure_opencl            install PoCL and binutils, unless an OpenCL device works already
#
# Each returns non-zero on failure, and writes only to stderr: stdout belongs to the command that follows.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
VENV=$ROOT/.venv

say() { printf '%s\n' "$*" >&2; }

# As root, directly; otherwise after asking; and with nobody to ask, print the command and fail.
apt_install() {
    if ! command -v apt-get >/dev/null; then
        say "Install your distribution's equivalent of these Debian packages, then try again: $*"
        return 1
    fi
    local package answer missing=() sudo=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if (($(id -u))); then
        sudo=(sudo)
        if [[ -t 0 && -t 2 ]] && command -v sudo >/dev/null; then
            read -r -p "Install ${missing[*]} with sudo apt-get? [y/N] " answer || true
        fi
        if [[ ${answer:-} != [yY]* ]]; then
            say "Some system packages are missing. Install them with this command, then try again:"
            say "    sudo apt-get update && sudo apt-get install ${missing[*]}"
            return 1
        fi
    fi
    say "Installing ${missing[*]}"
    # One unreachable source fails the update, though the others may hold all that we need.
    "${sudo[@]}" apt-get -qq update </dev/null >&2 || true
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=120 install --no-install-recommends "${missing[@]}" </dev/null >&2
}

ensure_venv() {
    local extra=${1:-} stamp=$VENV/.installed wanted
    # The checkout's path counts, because the installation points into it.
    wanted="$(cksum <"$ROOT/pyproject.toml") $ROOT"
    if _venv_has_pip; then
        grep -qsxF -e "[$extra] $wanted" "$stamp" && return 0
    else
        _create_venv || return 1
    fi
    say "Installing clbackend${extra:+[$extra]} and its dependencies into $VENV"
    "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check --prefer-binary \
        --editable "$ROOT${extra:+[$extra]}" </dev/null >&2 || return 1
    # pip does this for a wheel, but not for an editable package. It takes a fifth off each start.
    "$VENV/bin/python" -m compileall -q "$ROOT/clbackend" </dev/null >&2 || true
    # One line for each extra that has been installed from this pyproject.toml.
    grep -qsxF -e "[] $wanted" "$stamp" || echo "[] $wanted" >"$stamp"
    echo "[$extra] $wanted" >>"$stamp"
    [[ $extra != dev && $extra != verify ]] || echo "[onnx] $wanted" >>"$stamp" # They include it.
}

ensure_opencl() {
    local stamp=$VENV/.opencl-worked
    [[ -e $stamp ]] && return 0
    if ! _opencl_works; then
        say "No OpenCL device works yet. PoCL runs kernels on the CPU, and links them with binutils."
        apt_install pocl-opencl-icd binutils || return 1
        if ! _opencl_works; then
            say "Still no OpenCL device works; \`scripts/run doctor\` says why."
            return 1
        fi
    fi
    touch "$stamp"
}

# False too after an interrupted creation, and after an upgrade has removed the Python that it was made with.
_venv_has_pip() {
    [[ -x $VENV/bin/pip ]] &&
        "$VENV/bin/python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("pip"))' 2>/dev/null
}

_create_venv() {
    local python=${PYTHON:-python3} options=()
    # Debian ships ensurepip apart from Python, and its smallest images have neither.
    "$python" -c 'import ensurepip, venv' 2>/dev/null || apt_install python3 python3-venv ca-certificates || return 1
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
        say "clbackend needs Python 3.10 or later. Name one in PYTHON, as in: PYTHON=python3.12 $0"
        return 1
    fi
    say "Making $VENV"
    # One whose Python still runs only lacks pip, and keeps what it holds.
    "$VENV/bin/python" -c '' 2>/dev/null || options=(--clear)
    "$python" -m venv "${options[@]}" "$VENV" >&2
}

# Being listed is not enough: an old PoCL may fail to compile for a CPU that it does not know.
_opencl_works() {
    env -u CLBACKEND_DEVICE -u CLBACKEND_TARGET "$VENV/bin/python" -c \
        'import clbackend; assert clbackend.transpose([[1, 2], [3, 4]]).numpy()[0, 1] == 3' &>/dev/null
}
