"""Reads someone else's source, without running it, and drafts a recipe for it."""
