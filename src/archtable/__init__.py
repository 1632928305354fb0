"""One table of CUDA toolkits and targets, and the tools that hold binaries to it."""
