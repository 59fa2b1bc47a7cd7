"""`cmake --install` and the Debian package: the command line, and C programs with libophost."""

import shlex

import numpy as np

PROGRAM = r"""
#include <ophost/ophost.h>

int main(void)
{
    const char *plugins[] = {"twice"};
    float values[] = {1, 2};
    int64_t shape[] = {2};
    oph_tensor x = oph_tensor_wrap(values, OPH_FLOAT32, 1, shape), *y = NULL;
    const oph_tensor *inputs[] = {&x};
    oph_connection *connection;
    oph_op *op;
    oph_error err;
    if (oph_connect(OPH_CONNECT_OPTIONS(.plugins = plugins, .n_plugins = 1), &connection, &err) ||
        oph_bind(connection, "twice", NULL, 0, &op, &err) ||
        oph_execute(op, inputs, 1, &y, 1, NULL, &err))
        return puts(err.message), 1;
    printf("%g\n", ((float *)y->data)[1]);
}
"""

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(user C)
find_package(ophost REQUIRED)
add_executable(program program.c)
target_link_libraries(program ophost::ophost)
add_executable(static_program program.c)
target_link_libraries(static_program ophost::ophost_static)
"""


def assert_command_line_works(user, prefix):
    np.save(user.folder / "x.npy", np.array([3, 3], "f4"))
    for op, expected in [("softmax", [0.5, 0.5]), ("twice", [6, 6])]:
        user.run(prefix / "bin/ophost", "run", op, "x.npy", "-o", "y.npy", "--plugins", "twice")
        assert np.load(user.folder / "y.npy").tolist() == expected
    with user.serving(prefix / "bin") as status:
        assert status["gateway"]["state"] == "listening"


def assert_pkg_config_works(user, prefix):
    (user.folder / "program.c").write_text(PROGRAM)
    [description] = prefix.rglob("ophost.pc")
    flags = user.run("pkg-config", "--cflags", "--libs", description)
    user.run("cc", "program.c", "-o", "program", *shlex.split(flags))
    assert user.run("./program", LD_LIBRARY_PATH=description.parent.parent) == "4\n"


def assert_static_program_works(user, prefix, program):
    """With no libophost.so to go by, it finds the daemon on the PATH."""
    assert "libophost" not in user.run("ldd", program)
    assert user.run(program, PATH=f"{prefix}/bin:{user.environment['PATH']}") == "4\n"


def assert_static_pkg_config_works(user, prefix):
    [description] = prefix.rglob("ophost.pc")
    flags = shlex.split(user.run("pkg-config", "--static", "--cflags", "--libs", description))
    flags[flags.index("-lophost")] = "-l:libophost.a"
    user.run("cc", "program.c", "-o", "static_program", *flags)
    assert_static_program_works(user, prefix, "./static_program")


def assert_cmake_package_works(user, prefix):
    (user.folder / "program.c").write_text(PROGRAM)
    (user.folder / "CMakeLists.txt").write_text(PROJECT)
    user.run("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    user.run("cmake", "--build", "build")
    assert user.run("build/program") == "4\n"
    assert_static_program_works(user, prefix, "build/static_program")


def test_an_installation_works_after_it_is_moved(user, build_folder):
    user.run("cmake", "--install", build_folder, "--prefix", user.folder / "first")
    prefix = (user.folder / "first").rename(user.folder / "moved")
    assert_command_line_works(user, prefix)
    assert_pkg_config_works(user, prefix)
    assert_static_pkg_config_works(user, prefix)
    assert_cmake_package_works(user, prefix)
    for name in ("ophost", "ophostd"):
        assert (prefix / f"share/man/man1/{name}.1").read_text().startswith(f".TH {name} 1")
        assert f"-F _{name} " in (prefix / "share/bash-completion/completions" / name).read_text()


def test_dpkg_installs_and_removes_the_debian_package(user, package):
    deb, root = package("ophost_*.deb"), user.folder / "root"
    needs = user.run("dpkg-deb", "--field", deb, "Depends")
    libraries = {"libinih1", "libnanomsg5", "libsystemd0", "libuv1"}
    assert libraries <= {need.split()[0] for need in needs.split(",")}
    # In a root of its own, whose database does not know the machine's libraries.
    (root / "var/lib/dpkg").mkdir(parents=True)
    forced = "depends,not-root,bad-path,script-chrootless"
    dpkg = ["dpkg", f"--root={root}", f"--force-{forced}", "--log=dpkg.log"]
    # The package's scripts must not rewrite this machine's library cache.
    ldconfig = user.folder / "ldconfig"
    ldconfig.write_text("#!/bin/sh\necho ldconfig ran\n")
    ldconfig.chmod(0o755)
    path = f"{user.folder}:{user.environment['PATH']}"
    assert "ldconfig ran" in user.run(*dpkg, "--install", deb, PATH=path)
    assert_command_line_works(user, root / "usr")
    assert_pkg_config_works(user, root / "usr")
    user.run(*dpkg, "--remove", "ophost", PATH=path)
    assert not (root / "usr").exists()
