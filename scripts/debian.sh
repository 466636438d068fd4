# shellcheck shell=bash
# Sourced after setup.sh. Unpacks packages of another Debian release or architecture, leaving the system alone.

# provide NAME RECIPE INGREDIENTS: prints the folder in CACHE that the function RECIPE fills, running it if need be.
# The folder gets its name only when it is complete, and a changed recipe or ingredient makes a new one.
provide() {
    local folder
    folder=$CACHE/$1-$(cksum <<<"$3" | cut -d' ' -f1)
    if [[ ! -d $folder ]]; then
        mkdir -p "$CACHE"
        (
            flock 9
            [[ -d $folder ]] && exit
            say "Setting up $folder"
            rm -rf "$folder.partial"
            mkdir "$folder.partial"
            cd "$folder.partial"
            "$2"
            mv "$folder.partial" "$folder"
        ) 9>"$CACHE/lock" >&2
    fi
    echo "$folder"
}

# configure_apt ARCHITECTURE SUITE...: an apt of our own in ./apt. Of the machine's settings it takes the proxies.
configure_apt() {
    mkdir -p apt/{lists,archives}/partial apt/empty
    touch apt/status
    apt-config dump Acquire::http Acquire::https >apt/settings
    printf '%s "%s";\n' >>apt/settings \
        APT::Architecture "$1" APT::Architectures:: "$1" APT::Install-Recommends false \
        APT::Sandbox::User "$(id -un)" Acquire::Languages none Acquire::Retries 3 \
        Dir::Cache "$PWD/apt" Dir::State "$PWD/apt" Dir::State::status "$PWD/apt/status" \
        Dir::Etc::sourcelist "$PWD/apt/sources.list" Dir::Etc::sourceparts "$PWD/apt/empty" \
        Dir::Etc::parts "$PWD/apt/empty" Dir::Etc::preferencesparts "$PWD/apt/empty"
    local mirror release suite
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # Other publishers also have a "main" for this release, but not one that Debian has signed.
    # shellcheck disable=SC2016
    for mirror in $(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
        "Release: $release" 'Component: main' | uniq); do
        for suite in "${@:2}"; do
            echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite ${COMPONENTS:-main}"
        done >apt/sources.list
        own_apt update && return
    done
    say "None of the mirrors in apt's configuration offers Debian's ${*:2}."
    return 1
}

own_apt() { APT_CONFIG=$PWD/apt/settings apt-get -qq "$@" </dev/null; }

# Moves the packages that apt has fetched into a tree, without running their scripts.
unpack_into() {
    local package
    mkdir -p "$1"
    for package in apt/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -xC "$1" --keep-directory-symlink --exclude=./usr/share/{doc,locale}
        rm "$package"
    done
}
