"""Gives the build its dependencies, since no environment marker tells musl from glibc."""

import sysconfig
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        is_musl = "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or "")
        metadata["dependencies"] = self.config["dependencies"] + (
            [] if is_musl else self.config["unless-musl"]
        )
