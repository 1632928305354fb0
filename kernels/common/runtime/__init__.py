"""What every kernel package needs at run time. Each links this folder in as `_runtime`."""

from .dispatch import Dispatcher

__all__ = ["Dispatcher"]
