import os
from pathlib import Path

import pytest

from clbackend.runtime import host_cpu

VERSION_2 = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
VERSION_1 = (
    "33 25 0:29 {top} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "34 25 0:30 {top} /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
    "35 25 0:31 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
)


def version_1_quota(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("mounts", "groups", "files", "cores"),
    [
        pytest.param("", "", {}, 64, id="no control groups"),
        pytest.param(VERSION_2, "0::/", {"cpu.max": "max 100000"}, 64, id="no quota"),
        pytest.param(VERSION_2, "0::/", {"cpu.max": "150000 100000"}, 2, id="container"),
        pytest.param(VERSION_2, "0::/", {"cpu.max": "9900000 100000"}, 64, id="more than there are"),
        pytest.param(
            VERSION_2,
            "0::/system.slice/a.service",
            {"system.slice/a.service/cpu.max": "50000 100000", "system.slice/b.service/cpu.max": "max 1"},
            1,
            id="systemd's CPUQuota",
        ),
        pytest.param(
            VERSION_2,
            "0::/a.slice/a.service",
            {"a.slice/a.service/cpu.max": "800000 100000", "a.slice/cpu.max": "300000 100000"},
            3,
            id="an ancestor's",
        ),
        pytest.param(
            VERSION_1.format(top="/"),
            "5:cpuset:/other\n4:cpu,cpuacct:/a.service\n0::/",
            version_1_quota("cpu,cpuacct/a.service", 400000)
            | version_1_quota("cpu,cpuacct/other", 1)
            | version_1_quota("cpu,cpuacct", -1),
            4,
            id="version 1",
        ),
        pytest.param(
            VERSION_1.format(top="/docker/a\\040b"),
            "4:cpu,cpuacct:/docker/a b/inner",
            version_1_quota("cpu,cpuacct", 600000) | version_1_quota("cpu,cpuacct/inner", 500000),
            5,
            id="version 1 in a container",
        ),
    ],
)
def test_quotas_limit_the_cores(tmp_path, monkeypatch, mounts, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/mountinfo": mounts, "proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert host_cpu.usable_cores(tmp_path) == cores


def test_the_features_are_those_that_linux_lists():
    listed = set(Path("/proc/cpuinfo").read_text().split())
    assert listed & host_cpu._CPUID_BITS.keys() <= host_cpu.features() <= listed
