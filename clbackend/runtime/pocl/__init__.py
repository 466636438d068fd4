"""All that only PoCL, the driver for CPUs, needs."""

PLATFORM_NAME = "Portable Computing Language"
