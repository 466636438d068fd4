"""What Windows lacks, taken away here."""

import os
import runpy
import signal
import subprocess
import sys
from multiprocessing import connection
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import clbackend as clb
from clbackend.atomic_files import write_atomically
from clbackend.cli import exec as exec_command
from clbackend.runtime.opencl import devices
from tests.support.commands import command


def test_a_file_is_replaced_without_fchown(tmp_path, monkeypatch):
    (tmp_path / "file").write_bytes(b"old")
    for name in ("fchown", "fchmod"):
        monkeypatch.delattr(os, name)
    write_atomically(tmp_path / "file", b"new")
    assert (tmp_path / "file").read_bytes() == b"new"


def test_exec_gives_the_programs_status_without_execve(monkeypatch):
    monkeypatch.delattr(os, "execve")
    monkeypatch.setattr(exec_command, "sys", SimpleNamespace(platform="win32", executable=sys.executable))
    handler = signal.getsignal(signal.SIGINT)
    try:
        program = "import os; raise SystemExit(len(os.environ['CLBACKEND_TARGET']))"
        assert command("exec", "--target", "generic", "-c", program).status == len("generic")
    finally:
        signal.signal(signal.SIGINT, handler)


def test_a_child_inherits_its_channel_as_a_handle(monkeypatch):
    monkeypatch.setattr(os, "set_handle_inheritable", os.set_inheritable, raising=False)
    monkeypatch.setattr(subprocess, "STARTUPINFO", dict, raising=False)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        module = runpy.run_module("clbackend.windows_channel")
    ours, theirs = module["Channel"].pair()
    with mock.patch.object(subprocess, "Popen") as popen:
        module["Process"](["python"], ["path"], None, theirs)
    assert popen.call_args.args == (["python", str(theirs.fileno()), "path"],)
    assert popen.call_args.kwargs["startupinfo"] == {"lpAttributeList": {"handle_list": [theirs.fileno()]}}
    assert os.get_inheritable(theirs.fileno()) and not os.get_inheritable(ours.fileno())

    monkeypatch.setattr(connection, "PipeConnection", connection.Connection, raising=False)
    in_child = type(ours).inherited(os.dup(theirs.fileno()))
    with pytest.raises(TimeoutError):
        ours.receive(0)
    in_child.send("answer")
    assert ours.receive() == "answer"


def test_pocl_needs_no_linker_on_the_path_and_no_edited_binary(monkeypatch, tmp_path):
    device = next(it for it in clb.devices() if it.is_pocl_cpu)
    monkeypatch.setattr(devices, "os", SimpleNamespace(name="nt", environ=os.environ))
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        assert not device.lacks_linker
    with clb.Context(device) as context:
        np.testing.assert_array_equal(clb.neg(clb.tensor(np.int32([1, 2]), context=context)), [-1, -2])
        assert [it.binary for it in context._engine.programs._built.values()] == [None]
