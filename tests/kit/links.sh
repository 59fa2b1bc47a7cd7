# What pack.sh and run.sh share.

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# make_links FOLDER SOURCE BUILD. Programs are run through the links, so no other user may own them.
make_links() {
    [ -d "$1" ] || mkdir -m 755 "$1"
    [ -O "$1" ] && [ ! -L "$1" ] || fail "$1 belongs to another user; have it removed"
    ln -sfn "$2" "$1/source"
    ln -sfn "$3" "$1/build"
}
