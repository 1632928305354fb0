"""A channel folder: its index, publishing to it, and taking builds out of it."""
