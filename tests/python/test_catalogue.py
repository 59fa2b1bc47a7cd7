"""Connecting, listing, defining and loading ops, and following them through a reload."""

import signal
import subprocess
import sysconfig
import threading
from pathlib import Path

import numpy as np
import pytest

import ophost
from support import OPS, assert_same, constant_manifest, floats, save_plugin, wait_until


def test_the_bundled_ops_are_always_there(host):
    assert_same(host.ops.softmax(np.zeros((2, 4), "f4")), np.full((2, 4), 0.25, "f4"))


def test_list_and_dir_name_every_op(host):
    listed = {op["name"]: op for op in host.list()}
    assert listed["scale"]["plugin"] == "testing_ops"
    assert listed["scale"]["schema"] == host.ops.scale.schema
    assert dir(host.ops) == sorted(listed)
    assert "testing_ops" in [plugin["name"] for plugin in host.status()["plugins"]]


def test_stats_count_calls_and_errors():
    with ophost.connect(plugins=[OPS]) as host:
        host.ops.misbehave(how="well")
        with pytest.raises(ophost.OpFailed):
            host.ops.misbehave(how="fail")
        [row] = host.stats()["ops"]
    assert (row["op"], row["calls"], row["errors"]["op_failed"]) == ("misbehave", 2, 1)


def test_the_address_may_come_from_the_environment(daemon, monkeypatch):
    monkeypatch.setenv("OPHOST_ADDRESS", daemon)
    with ophost.connect() as host:
        assert host.address == daemon


def test_a_missing_daemon_is_unavailable(tmp_path):
    with pytest.raises(ophost.Unavailable, match=tmp_path.name):
        ophost.connect(tmp_path, wait=0)


@pytest.mark.parametrize(
    "options",
    [{"address": "a", "plugins": [OPS]}, {"address": ""}, {"plugins": "a\0"}, {"wait": -1}],
    ids=["both", "empty", "NUL", "wait"],
)
def test_wrong_arguments_to_connect_are_refused(options):
    with pytest.raises(ophost.InvalidArgument):
        ophost.connect(**options)


@pytest.mark.parametrize("options", [{"address": [OPS]}, {"wait": "3"}, {"threads": 1.5}], ids=min)
def test_a_mistyped_argument_to_connect_is_named(options):
    with pytest.raises(ophost.InvalidArgument, match=f"^{next(iter(options))} is "):
        ophost.connect(**options)


def test_define_points_a_path_to_load(host):
    with pytest.raises(ophost.InvalidArgument, match=r"use load\(\)"):
        host.define(OPS)


def test_a_client_outlives_a_restart_of_its_daemon(tmp_path_factory):
    address = tmp_path_factory.mktemp("run") / "a"
    program = Path(sysconfig.get_path("scripts"), "ophostd")
    command = [program, "--address", address, "--state", address.parent / "s", "--plugins", OPS]
    daemons = [subprocess.Popen(command)]
    try:
        with ophost.connect(address, wait=30) as host:
            mine = host.define(constant_manifest("answer", 42))
            held = host.ops.copy(floats(1000))
            daemons[0].kill()
            daemons[0].wait()
            daemons.append(subprocess.Popen(command))
            host.list()
            assert_same(host.ops.copy(held), floats(1000))
            assert mine.answer() == 42
    finally:
        for daemon in daemons:
            daemon.terminate()
    assert [daemon.wait() for daemon in daemons] == [-signal.SIGKILL, 0]


def test_a_definition_is_private_to_its_connection(host, daemon):
    mine = host.define(constant_manifest("answer", 42))
    assert mine.answer() == host.ops.answer() == 42
    assert dir(mine) == ["answer"]
    assert not hasattr(mine, "scale")
    with ophost.connect(daemon) as other, pytest.raises(ophost.NotFound):
        other.op("answer")


def test_a_definition_hides_an_op_of_its_name(host):
    host.ops.copy(floats(1))
    host.define(constant_manifest("copy", 7))
    assert host.ops.copy() == 7


def test_text_in_a_definition_stays_text(host):
    manifest = constant_manifest("answer", 1)
    doc = manifest["ops"]["answer"]["doc"] = 'a: "b" # \U0001f600\n\t{c} \x85 \x7f \u2028 d'
    assert host.define(manifest).answer.schema["doc"] == doc


def test_a_build_error_carries_the_compilers_text(host):
    with pytest.raises(ophost.BuildError, match=r"no_such_name.*undeclared"):
        host.define(constant_manifest("broken", "no_such_name"))
    with pytest.raises(ophost.InvalidArgument, match="set"):
        host.define({"ops": {1, 2}})


def test_an_attribute_may_be_a_python_keyword(host):
    op = host.define("""
        code: |
          #include <ophost/op.h>
          int decay(oph_context *c, oph_tensor *y, double v) { *(double *)y->data = v; return 0; }
        ops:
          decay:
            outputs: {y: "float64[]"}
            attrs: {lambda: float}
    """).decay
    assert op(**{"lambda": 0.5}) == 0.5
    assert "lambda" in op.__doc__


def test_a_bound_op_follows_a_change_in_its_count_of_outputs(host):
    op = host.define(constant_manifest("answer", 1)).answer
    assert op() == 1
    first = op.version
    host.define(constant_manifest("answer", 2, 3))
    assert op() == (2, 3)
    assert op.version != first
    assert len(op.schema["outputs"]) == len(op.infer()) == 2
    with pytest.raises(ophost.InvalidArgument):
        op(out=np.zeros((), "i4"))
    host.define(constant_manifest("answer", 4))
    assert op.submit().result() == 4


def test_submit_follows_a_definition_while_the_old_version_still_runs(host, gate):
    def manifest(*outputs):
        parameters = "".join(f", oph_tensor *{y}" for y in outputs)
        code = f"""#include <ophost/op.h>
            int stay(oph_context *ctx, const oph_tensor *gate{parameters})
            {{
                _Atomic int32_t *flags = gate->data;
                for (flags[0] = 1; !flags[1];)
                    continue;
                return 0;
            }}"""
        op = {"inputs": {"gate": "int32[2]"}, "outputs": dict.fromkeys(outputs, "int32[]")}
        return {"code": code, "ops": {"stay": op}}

    op = host.define(manifest("a", "b")).stay
    old = op.submit(gate.flags)
    gate.wait_for_op()
    host.define(manifest("a", "b", "c"))
    new = op.submit(gate.flags)
    gate.open()
    assert (len(old.result()), len(new.result())) == (2, 3)


def test_version_is_that_of_this_threads_last_call(host):
    op = host.define(constant_manifest("answer", 1)).answer
    assert op.version is None
    op()
    first, seen = op.version, []
    host.define(constant_manifest("answer", 2))
    thread = threading.Thread(target=lambda: seen.extend([op.version, op(), op.version]))
    thread.start()
    thread.join()
    assert op.version == first
    assert op() == 2
    assert seen == [None, 2, op.version] and op.version != first


def test_an_edit_is_picked_up_with_no_failed_call(tmp_path):
    folder = save_plugin(tmp_path / "edited", constant_manifest("answer", 1))
    with ophost.connect(plugins=folder) as host:
        assert host.ops.answer() == 1
        save_plugin(folder, constant_manifest("answer", 2))
        wait_until(lambda: host.ops.answer() == 2)


def test_load_adds_a_plugin_and_unload_removes_it(host, tmp_path):
    [plugin] = host.load(save_plugin(tmp_path / "extra", constant_manifest("extra", 5)))
    assert (plugin["name"], plugin["ops"]) == ("extra", ["extra"])
    bound = host.op("extra")
    host.unload("extra")
    assert bound() == 5
    with pytest.raises(ophost.NotFound):
        host.op("extra")


def test_rollback_returns_to_the_version_before_and_its_schema(tmp_path):
    with ophost.connect(plugins=[OPS]) as host:
        for values in [(1,), (2, 3)]:
            host.load(save_plugin(tmp_path / "mine", constant_manifest("mine", *values)))
        assert host.ops.mine() == (2, 3)
        assert host.rollback("mine")["rolled_back"]
        assert host.ops.mine() == 1
        with pytest.raises(ophost.NotFound, match="no earlier version"):
            host.rollback("mine")
