#!/bin/sh
# Installs what the named jobs need and this machine lacks: mk/setup.sh build [test] [ci] [nvcc]
# It installs on Debian and Ubuntu, after saying what; elsewhere it names the packages.
set -eu

table=${0%/*}/packages.txt
jobs=" $* "

have() {
    command -v "$1" >/dev/null 2>&1
}

is_present() {
    name=${1#*:}
    case $1 in
    command:cc) ${CC:-cc} --version ;;
    command:*) have "$name" ;;
    library:*) pkg-config --exists "$name" ;;
    header:*) echo "#include <$name>" | ${CC:-cc} -E - ;;
    python:*) python3 -c "import $name" ;;
    clang-runtime:*) ls "$(clang -print-runtime-dir)/libclang_rt.$name"* ;;
    esac >/dev/null 2>&1
}

# Sets `packages` to those that are missing, and `unpackaged` to what $manager cannot supply.
find_missing() {
    packages='' unpackaged=''
    while read -r job probe apt dnf pacman zypper; do
        case $jobs in *" ${job:-#} "*) ;; *) continue ;; esac
        is_present "$probe" </dev/null && continue
        case $manager in
        apt-get) names=$apt ;;
        dnf) names=$dnf ;;
        pacman) names=$pacman ;;
        zypper) names=$zypper ;;
        *) names=- ;;
        esac
        if [ "$names" = - ]; then
            unpackaged="$unpackaged ${probe#*:}"
            continue
        fi
        for name in $(echo "$names" | tr , ' '); do
            case "$packages " in *" $name "*) ;; *) packages="$packages $name" ;; esac
        done
    done <"$table"
}

# Sets `sudo` to the words that make a command run as root. Fails if there is no way to.
find_sudo() {
    if [ "$(id -u)" = 0 ]; then
        sudo=
    elif have sudo && [ -t 0 ]; then
        sudo=sudo
    elif have sudo && sudo -n true 2>/dev/null; then
        sudo='sudo -n'
    else
        return 1
    fi
}

# shellcheck disable=SC2086 # $sudo is a list of words
apt_install() {
    if ! find_sudo; then
        echo "As root, run this, and then try again:"
        echo "    apt-get update && apt-get install --no-install-recommends $*"
        return 1
    fi
    echo "Installing with ${sudo:+sudo }apt-get: $*"
    # One broken source of packages need not stop the others.
    $sudo apt-get -qq -o DPkg::Lock::Timeout=300 update || true
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
        install -y --no-remove --no-install-recommends "$@"
}

# shellcheck disable=SC2086 # $packages is a list of words
supply_packages() {
    find_missing
    if [ "$manager" = apt-get ] && [ -n "$packages" ]; then
        apt_install $packages
        find_missing
    fi
    [ -z "$packages$unpackaged" ] && return
    echo "Hearth needs more than this machine has."
    case ${packages:+$manager} in
    apt-get) echo "These are installed but cannot be found; check PKG_CONFIG_PATH:$packages" ;;
    pacman) printf 'Run this, and then try again:\n    sudo pacman -S --needed%s\n' "$packages" ;;
    ?*) printf 'Run this, and then try again:\n    sudo %s install%s\n' "$manager" "$packages" ;;
    esac
    [ -z "$unpackaged" ] || echo "Install these, with their development files:$unpackaged"
    return 1
}

nvidia_smi() {
    PATH=$PATH:/usr/lib/wsl/lib nvidia-smi --query-gpu="$1" --format=csv,noheader 2>/dev/null
}

# The whole number that the NVIDIA driver's version starts with; nothing if there is no driver.
driver_version() {
    { nvidia_smi driver_version || cat /sys/module/nvidia/version; } 2>/dev/null |
        sed -n '1s/^\([0-9]\{3,\}\)\..*/\1/p'
}

# Sets `oldest` and `newest` to the toolkits that suit the driver and the card, as 100 x + y.
find_toolkit_range() {
    capability=$(nvidia_smi compute_cap | sed -n '1s/^\([0-9]*\)\.\([0-9]\)$/\1\2/p')
    oldest=1108 newest=0
    [ "${capability:-0}" -lt 100 ] || oldest=1208
    [ "$driver" -lt 450 ] || newest=1199
    [ "$driver" -lt 525 ] || newest=1299
    [ "$driver" -lt 580 ] || [ "${capability:-75}" -lt 75 ] || newest=1399
}

# Whether the package's toolkit suits, and installing it would leave the driver alone.
is_suitable() {
    version=$(LC_ALL=C apt-cache policy "$1" 2>/dev/null |
        awk '$1 == "Candidate:" { split($2, v, "."); print v[1] * 100 + v[2] }')
    [ "${version:-0}" -ge "$oldest" ] && [ "$version" -le "$newest" ] &&
        plan=$(LC_ALL=C apt-get -s install --no-install-recommends "$1" 2>/dev/null) &&
        ! echo "$plan" | grep -Eq '^(Remv|Inst (libcuda1|libnvidia-compute|nvidia-(driver|kernel)))'
}

# NVIDIA's own small packages where apt knows them, newest first; then the distribution's.
find_toolkit() {
    [ "$manager" = apt-get ] || return 0
    for name in $(apt-cache pkgnames cuda-nvcc- | sort -rV) nvidia-cuda-toolkit; do
        if is_suitable "$name"; then
            echo "$name"
            return
        fi
    done
}

offer_nvcc() {
    declined=${BUILD:-build}/nvcc-declined
    driver=$(driver_version)
    [ -n "$driver" ] && [ ! -e "$declined" ] || return 0
    find_toolkit_range
    toolkit=$(find_toolkit)
    echo "There is an NVIDIA driver ($driver) but no nvcc, which Hearth needs to use the GPU."
    if [ "$newest" -lt "$oldest" ]; then
        echo "This driver is too old for any toolkit that suits the card: upgrade it first."
    elif [ -z "$toolkit" ]; then
        echo "Install a CUDA toolkit from $((oldest / 100)).$((oldest % 100)) to $((newest / 100)).x" \
            "(https://developer.nvidia.com/cuda-downloads), and run make again."
    elif [ ! -t 0 ]; then
        echo "To use it: sudo apt-get install --no-install-recommends $toolkit"
    else
        printf 'Install %s now? It can take several GB. [Y/n] ' "$toolkit"
        read -r answer || answer=no
        case $answer in
        '' | [Yy]*) apt_install "$toolkit" && return ;;
        *) mkdir -p "${declined%/*}" && : >"$declined" && echo "Remove $declined to be asked again." ;;
        esac
    fi
    echo "Going on with the CPU alone."
}

for manager in apt-get dnf pacman zypper none; do
    have "$manager" && break
done
supply_packages >&2
case $jobs in *" nvcc "*) offer_nvcc >&2 ;; esac
