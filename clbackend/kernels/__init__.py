"""The vocabulary in which operators describe device work. Nothing here touches a device."""
