"""The parts of gpu_check.py. Its own process uses the standard library alone.

The modules in `children` run in the processes that it starts, where torch and beoskit are loaded.
"""
