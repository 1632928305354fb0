"""Compiles a kernel package for the targets in archs.yaml. Each package links this folder in."""
