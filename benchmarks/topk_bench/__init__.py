"""The parts of benchmarks/topk.py."""
