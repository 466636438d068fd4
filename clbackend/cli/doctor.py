"""Say why a GPU is missing and what to type, then try each device on a short exactness self-test."""

from __future__ import annotations

import argparse
import os
import platform
import shutil
from collections.abc import Iterator
from importlib import metadata
from typing import Any

from clbackend import __version__
from clbackend.child import ChildError, call_in_child
from clbackend.cli import cache_report, common, probes, survey
from clbackend.cli.output import note, print_fields, print_json
from clbackend.runtime.cache import cache_folder
from clbackend.runtime.diagnosis import Finding, diagnose
from clbackend.runtime.machine import Machine
from clbackend.runtime.pocl import PLATFORM_NAME as POCL
from clbackend.tuning.files import tuning_folder

Report = dict[str, Any]

_PACKAGES = ("numpy", "pyopencl", "mako")
_VARIABLES = (
    "CLBACKEND_",
    "OCL_ICD_",
    "POCL_",
    "PYOPENCL_",
    "RUSTICL_",
    "LD_LIBRARY_PATH",
    "CUDA_VISIBLE_",
    "NVIDIA_DRIVER_",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=common.positive(float),
        default=180,
        metavar="SECONDS",
        help="how long to wait for each device (default: %(default)s)",
    )
    parser.add_argument(
        "--bench", action="store_true", help="also time each device, and print a table to paste into a report"
    )
    common.add_device(parser)
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    machine, timeout = Machine(), arguments.timeout
    report = _system(machine)
    report["drivers"] = [_try_driver(*it, timeout) for it in machine.icd_files().items()]
    try:
        listed = call_in_child(probes.list_devices, arguments.target, timeout=timeout)
        report["listing_error"] = None
    except ChildError as error:
        listed, report["listing_error"] = [], {"error": str(error), "log": error.log}
    report["findings"] = [{"cause": it.cause, "fix": it.fix} for it in _findings(machine, report, listed)]
    if arguments.device and listed:
        chosen = call_in_child(probes.select, arguments.device, timeout=timeout)
        listed = [it for it in listed if it["selector"] == chosen]
    report["devices"] = [{**it, "self_test": _try_device(it, arguments.target, timeout)} for it in listed]
    report["healthy"] = bool(listed) and all(it["self_test"]["passed"] for it in report["devices"])
    for device in report["devices"] if arguments.bench else ():
        device["bench"] = _bench_device(device, arguments.target, timeout)
        report["healthy"] &= device["bench"]["passed"]
    (print_json if arguments.json else _print_report)(report)
    return int(not report["healthy"])


def _system(machine: Machine) -> Report:
    return {
        "system": platform.platform(),
        "python": platform.python_version(),
        "packages": {"clbackend": __version__} | {name: metadata.version(name) for name in _PACKAGES},
        "environment": {name: it for name, it in sorted(os.environ.items()) if name.startswith(_VARIABLES)},
        "gpu_nodes": machine.gpu_nodes(),
        "mali_nodes": machine.mali_nodes(),
        "mali_libraries": machine.mali_libraries(),
        "ld": shutil.which("ld"),
        "cache_folder": str(cache_folder()),
        "cache": cache_report.survey(),
        "tuning_folder": str(tuning_folder()),
    }


def _try_driver(icd: str, library: str, timeout: float) -> Report:
    """Each driver by itself, so that one which crashes the listing can be named."""
    alone = {**os.environ, "OCL_ICD_VENDORS": icd}
    try:
        call_in_child(probes.load_driver, library, timeout=timeout, environment=alone)
    except ChildError as error:
        return {"icd": icd, "library": library, "error": str(error), "log": error.log}
    return {"icd": icd, "library": library, "error": None}


def _try_device(device: Report, target: str | None, timeout: float) -> Report:
    note(f"trying {device['selector']}, {device['name']}")
    try:
        wrong = call_in_child(probes.self_test, device["selector"], target, timeout=timeout)
    except ChildError as error:
        return {"passed": False, "error": str(error), "log": error.log}
    return {"passed": not wrong, "error": f"wrong results from {', '.join(wrong)}" if wrong else None}


def _bench_device(device: Report, target: str | None, timeout: float) -> Report:
    note(f"timing {device['selector']}, {device['name']}")
    try:
        measured = call_in_child(survey.measure, device["selector"], target, timeout=timeout)
    except ChildError as error:
        return {"passed": False, "error": str(error), "log": error.log, "rows": []}
    return {"passed": all(it["is_exact"] for it in measured["rows"]), "error": None, **measured}


def _findings(machine: Machine, report: Report, listed: list[Report]) -> Iterator[Finding]:
    for driver in report["drivers"]:
        if driver["error"]:
            yield Finding(
                f"the driver in {driver['icd']} {driver['error']}",
                f"install what it lacks, or set it aside: sudo mv {driver['icd']} {driver['icd']}.off",
            )
    gpus = [it for it in listed if it["kind"] == "gpu" and not it["problem"]]
    yield from diagnose(machine, [f"{it['platform']} {it['name']}" for it in gpus])
    if not listed and not report["listing_error"]:
        yield Finding(
            "there is no OpenCL device, not even the CPU", "sudo apt-get install pocl-opencl-icd binutils"
        )
    pocls = [it for it in listed if it["platform"] == POCL]
    if os.name == "posix" and not report["ld"] and pocls:
        runs = "only what is in the cache" if any(it["is_in_cache"] for it in pocls) else "nothing"
        yield Finding(
            f"PoCL links kernels with `ld`, which is not on PATH, so it can run {runs}",
            "sudo apt-get install binutils",
        )
    yield from cache_report.findings(report["cache"], listed)


def _print_report(report: Report) -> None:
    def joined(pairs: dict[str, str], separator: str) -> str:
        return ", ".join(f"{name}{separator}{value}" for name, value in pairs.items()) or "none"

    print_fields(
        [
            ("System", f"{report['system']}, Python {report['python']}"),
            ("Packages", joined(report["packages"], " ")),
            ("Settings", joined(report["environment"], "=")),
            ("ICD files", joined({it["icd"]: it["library"] for it in report["drivers"]}, " -> ")),
            ("GPU nodes", joined(report["gpu_nodes"], " with the driver ")),
            ("Linker", report["ld"] or "none"),
            ("Cache", f"{report['cache_folder']}: {cache_report.summary(report['cache'])}"),
            ("Tuning", report["tuning_folder"]),
        ]
    )
    print()
    if report["listing_error"]:
        print(f"Listing the devices FAILED: {report['listing_error']['error']}")
    for device in report["devices"]:
        test = device["self_test"]
        print("{selector} {kind} {name} ({platform} {driver})".format_map(device))
        print("    self-test passed: exact" if test["passed"] else f"    self-test FAILED: {test['error']}")
        for line in test.get("log", [])[-5:]:
            print(f"    | {line}")
        print(f"    the cache {'was' if device['is_in_cache'] else 'had not been'} filled for this device")
        if stored := len(report["cache"]["models"]):
            served = cache_report.served(report["cache"], [device])
            print(f"    it can use {served} of the cache's {stored} compiled models")
        if device["mali_dot_product"]:
            print(f"    8-bit dot product: {device['mali_dot_product']}")
    if any("bench" in it for it in report["devices"]):
        print(f"\n{survey.table(report['devices'])}")
    for finding in report["findings"]:
        print(f"\nProblem: {finding['cause']}\n    Fix: {finding['fix']}")
    if report["healthy"] and not report["findings"]:
        print("\nNo problem found.")
