#!/bin/sh
# run.sh test [PROGRAM...] or run.sh bench [FLAG...], from the source's root: runs the kit that
# holds this file on the machine's GPU. It needs gcc and nvcc, and to benchmark, PyTorch.
set -eu
kit=$(dirname "$(realpath "$0")")
. "$kit/links.sh"
links=$(cat "$kit/links")
python=${PYTHON:-python3}

run_tests() {
    export OPHOST_TEST_GPU=1
    [ $# -gt 0 ] || set -- $(cd "$kit/tests" && ls -d test_gpu_*) $(python_tests)
    failed=
    for program; do
        case $program in
        python) run_pytest ;;
        *) "$links/build/tests/$program" ;;
        esac || failed="$failed $program"
    done
    [ -z "$failed" ] || fail "these failed:$failed"
    echo "Passed: $*"
}

build_extension() {
    extension=$kit/python/ophost/_native$("$python" -c \
        'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')
    [ ! -f "$extension" ] || return 0
    gcc -O2 -shared -fPIC -fvisibility=hidden -D_GNU_SOURCE -o "$extension" \
        -I "$kit/native" -I "$kit/include" \
        -I "$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')" \
        -I "$("$python" -c 'import numpy; print(numpy.get_include())')" \
        "$kit"/native/*.c "$kit/native/libophost.a" "$kit"/lib/libmsgpack*.so.* -lm \
        -Wl,--exclude-libs,ALL,-rpath,'$ORIGIN/../../lib'
}

python_tests() {
    if "$python" -c 'import numpy, pytest' 2>/dev/null; then
        echo python
    else
        echo "The Python tests are left out: they need NumPy and pytest in $python." >&2
    fi
}

run_pytest() {
    build_extension &&
        PYTHONPATH=$kit/python${PYTHONPATH:+:$PYTHONPATH} "$python" -m pytest -p no:cacheprovider \
            -k 'not opencl' tests/python/test_devices.py tests/python/test_gpu_frameworks.py
}

run_bench() {
    "$kit/bench/ophost-gpu-bench"
    "$python" -c 'import numpy, torch' || fail "the rest needs PyTorch in $python; set PYTHON"
    build_extension
    PYTHONPATH=$kit/python:$PWD/bench/python${PYTHONPATH:+:$PYTHONPATH} \
        "$python" bench/gpu/kernels.py --direct "$kit/bench/libdirect.so" "$@"
}

case ${1:-} in
test) job=run_tests ;;
bench) job=run_bench ;;
*) fail "expected test or bench" ;;
esac
shift
[ -f gpu.mk ] || fail "run this from the root of ophost's source"
make_links "$links" "$PWD" "$kit"
"$kit/bench/ophost-gpu-bench" --name || fail "this needs an NVIDIA GPU, and none can be used here"
command -v nvcc >/dev/null || fail "this needs nvcc on PATH"
$job "$@"
