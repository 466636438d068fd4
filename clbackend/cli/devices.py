"""List the OpenCL devices, best first. A star marks the one that other commands would use."""

from __future__ import annotations

import argparse
from typing import Any

from clbackend.cli import common
from clbackend.cli.output import in_bytes, note, print_json, print_table
from clbackend.errors import DeviceError
from clbackend.runtime.opencl.devices import Device, devices
from clbackend.runtime.opencl.selection import open_engine
from clbackend.runtime.opencl.targets import target_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_device(parser)
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    try:
        default = open_engine(arguments.device, arguments.target).device
    except DeviceError as error:
        note(f"error: {error}")
        default = None
    listed = [{**facts_of(it, arguments.target), "default": it == default} for it in devices()]
    if arguments.json:
        print_json(listed)
    elif listed:
        print_table(
            ("", "Selector", "Kind", "Name", "Platform", "Target", ">Units", ">Memory"),
            [
                (
                    "*" if it["default"] else "",
                    it["selector"],
                    it["kind"],
                    it["name"],
                    f"{it['platform']} {it['driver']}",
                    it["target"],
                    it["compute_units"],
                    in_bytes(it["memory_bytes"]),
                )
                for it in listed
            ],
        )
        for it in listed:
            if it["problem"]:
                print(f"{it['selector']} cannot be used: {it['problem']}")
    return int(default is None)


def facts_of(device: Device, target_name: str | None = None) -> dict[str, Any]:
    target = target_for(device, target_name)
    return {
        "selector": device.selector,
        "kind": device.kind,
        "name": device.name,
        "platform": device.platform,
        "driver": device.driver,
        "version": device.handle.version,
        "target": target.name,
        "compute_units": target.compute_units,
        "memory_bytes": device.handle.global_mem_size,
        "max_allocation_bytes": target.max_allocation,
        "max_group_size": target.max_group_size,
        "shared_memory": target.shared_memory,
        "dot_product": target.dot_product,
        "fp16": target.supports_fp16 or target.float_pairs == "half",
        "bf16": target.float_pairs == "bfloat16",
        "problem": device.problem,
    }
