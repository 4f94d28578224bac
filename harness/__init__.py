"""Throwaway servers on loopback, and a sync between them. The tests, the demo and the benchmarks share them."""
