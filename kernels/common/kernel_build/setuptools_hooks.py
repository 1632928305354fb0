"""Teaches setuptools to build a package's library. The library uses no Python API."""

from pathlib import Path

import setuptools
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

from .compile import build_library
from .core.errors import InputError
from .toolchain import find_torch


class BuildLibrary(build_ext):
    def run(self) -> None:
        project, name = Path.cwd(), self.distribution.get_name()
        root = project if self.inplace or self.editable_mode else Path(self.build_lib)
        try:
            build_library(project, name, project / "build/ninja", root / name.replace("-", "_"))
        except InputError as error:
            raise SystemExit(f"error: {error}") from None


class AnyPythonWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


class BinaryDistribution(setuptools.Distribution):
    def has_ext_modules(self) -> bool:
        return True


def setup() -> None:
    setuptools.setup(
        distclass=BinaryDistribution,
        cmdclass={"build_ext": BuildLibrary, "bdist_wheel": AnyPythonWheel},
        # An installed PyTorch serves, and saves an isolated build from fetching gigabytes.
        setup_requires=[] if find_torch() else ["torch>=2.10"],
    )
