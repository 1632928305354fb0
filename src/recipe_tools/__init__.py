"""What scripts/build and scripts/test run. It works on this checkout, and is not installed."""
