## A kernel for a driver to lose: see runtime/opencl/silent_watchdog.py.
