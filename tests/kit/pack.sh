#!/bin/sh
# pack.sh KIT, from the source's root: makes the folder that run.sh runs on a machine with a GPU.
set -eu
kit=$(realpath -m "$1")
work=$kit-build
. tests/kit/links.sh

# Tests have the paths of the source and the build compiled in. So the build is made through links,
# which run.sh makes again on the other machine.
links=/tmp/ophost-kit-$(echo "$kit" | cksum | cut -d ' ' -f 1)
mkdir -p "$work"
make_links "$links" "$PWD" "$work"
cmake -S "$links/source" -B "$links/build" -G Ninja -DOPHOST_DEVELOPER=ON --log-level=WARNING \
    -DCMAKE_BUILD_RPATH='$ORIGIN/../lib;$ORIGIN/../../lib' -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON
tests=$(ninja -C "$links/build" -t targets all | sed -n 's/^\(test_gpu_[a-z0-9_]*\): phony$/\1/p')
cmake --build "$links/build" --target ophost_product ophost-gpu-bench $tests
[ -f "$work/plugins/bundled/kernels.ptx" ] || fail "the kit needs an nvcc that works"

# Whatever those targets made, less what only building needs.
rm -rf "$kit"
mkdir -p "$kit"
tar -C "$work" -c --exclude CMakeFiles --exclude '*.cmake' --exclude '*.a' \
    bin lib libexec include share tests bench | tar -C "$kit" -x
find "$kit" -type d -empty -delete

# The C library and the compilers' own are on any machine that has gcc, and CUDA's on any with nvcc.
theirs='^lib(c|m|dl|rt|anl|pthread|gcc_s|stdc\+\+|gomp|cuda|cudart|cublas|cublasLt)\.so'
programs=$(find "$kit" -type f -exec file {} + | sed -n 's/: *ELF .*//p')
echo "$programs" | xargs -d '\n' ldd | awk '$2 == "=>" && $3 ~ /^\// { print $1, $3 }' |
    grep -Ev "$theirs" | sort -u | while read -r name path; do
    [ -e "$kit/lib/$name" ] || cp -L "$path" "$kit/lib/$name"
done
echo "$programs" | xargs -d '\n' strip

# The other machine's Python may be of another version, so run.sh compiles the extension for it.
mkdir -p "$kit/python/ophost" "$kit/native/protocol"
cp client/python/ophost/*.py "$kit/python/ophost"
cp client/python/native/* "$kit/native"
cp protocol/*.h "$kit/native/protocol"
strip --strip-debug -o "$kit/native/libophost.a" "$work/lib/libophost.a"

echo "$links" >"$kit/links"
cp tests/kit/links.sh tests/kit/run.sh "$kit"
echo "Made $1, of $(du -sm "$kit" | cut -f 1) MiB. It goes with this source tree."
