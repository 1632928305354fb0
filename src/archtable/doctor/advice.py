"""What to install instead, in the words of the installer that made the environment."""

from __future__ import annotations

import platform
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from ..embedded.core.builds import CONDA_INSTALL
from ..embedded.core.driver import Gpu
from ..embedded.core.targets import Target
from ..embedded.core.versions import Version
from ..embedded.table.model import Table, TorchWheel
from ..hardware.drivers import why_unknown_to
from . import nvidia
from .installed import Environment
from .owner import Owner
from .python_sources import readable_text
from .pytorch import PyTorch


@dataclass(frozen=True)
class Machine:
    gpus: tuple[Gpu, ...]
    driver: Version | None
    is_here: bool  # rather than described by the user


@dataclass(frozen=True)
class Advisor:
    table: Table
    environment: Environment
    torch: PyTorch | None
    machine: Machine

    def install(self, like: Owner, requirements: Sequence[str], *, replace: bool = False) -> str:
        """A command for the installer that `like` came from."""
        prefix = self.environment.prefix
        python, listed = shlex.quote(f"{prefix}/bin/python"), " ".join(map(_quoted, requirements))
        if like.installer == "uv":
            return f"uv pip install --python {python} {'--reinstall ' * replace}{listed}"
        if like.installer != "conda":
            return f"{python} -m pip install {'--force-reinstall ' * replace}{listed}"
        if (prefix / "conda-meta/pixi").exists():
            return f"pixi add {listed}"
        used = re.findall(
            r"(?m)^# cmd: \S*?(micromamba|mamba|conda) ",
            readable_text(prefix / "conda-meta/history"),
        )
        driver = self.machine.driver
        override = f"CONDA_OVERRIDE_CUDA={driver} " if driver and not self.machine.is_here else ""
        client = used[-1] if used else "conda"
        return f"{override}{client} install -p {shlex.quote(str(prefix))} -c conda-forge {listed}"

    def reinstall(self, owner: Owner) -> str:
        """That package alone, in the same release."""
        if owner.installer == "conda":
            command = self.install(owner, [owner.name])
            forced = command.replace(" install -p", " install --force-reinstall -p", 1)
            return "pixi reinstall" if command.startswith("pixi") else forced
        pin = f"{owner.name}=={owner.version}".removesuffix("==")
        return self.install(owner, ["--no-deps", pin], replace=True)

    def uninstall(self, owner: Owner) -> str:
        """For a package from pip or uv."""
        python, name = shlex.quote(f"{self.environment.prefix}/bin/python"), _quoted(owner.name)
        if owner.installer == "uv":
            return f"uv pip uninstall --python {python} {name}"
        return f"{python} -m pip uninstall -y {name}"

    def for_pytorch(self) -> str:
        """One command that replaces PyTorch and the packages that are built against it."""
        wheel, owner = (
            self._wheel(self.machine.driver),
            self.torch.owner if self.torch else Owner(""),
        )
        if wheel is None:
            if later := self._wheel(None):
                return f"Update the driver to one for CUDA {later.cuda.major}.0 or later."
            return "No PyTorch release that the table lists runs here: build it from source."
        present = {each.name for each in self.environment.packages} & set(wheel.companions)
        if owner.installer == "conda":
            driver = self.machine.driver or wheel.cuda
            assumed = Advisor(
                self.table, self.environment, self.torch, Machine((), driver, self.machine.is_here)
            )
            # Leave the solver every major that will do: other packages may hold it to an older one.
            major = wheel.cuda.major
            has_choice = self._wheel(Version(major - 1, 99))
            limit = f"cuda-version<{major + 1}" if has_choice else f"cuda-version={major}"
            return f"Install a CUDA PyTorch: {assumed.install(owner, ['pytorch=*=cuda*', limit])}"
        pins = [f"{name}=={wheel.companions[name]}" for name in sorted(present)]
        command = self.install(owner, [f"torch=={wheel.version}", *pins], replace=True)
        return f"Install a PyTorch for CUDA {wheel.cuda.major}: {command}"

    def _wheel(self, driver: Version | None) -> TorchWheel | None:
        wheels = self.table.pytorch.wheels
        for wheel in wheels if platform.machine() == "x86_64" else wheels[:1]:
            if (driver is None or wheel.cuda.major <= driver.major) and all(
                self.table.rules.judge(wheel.targets, gpu.capability, wheel.cuda, driver)
                and not why_unknown_to(self.table, gpu.capability, driver)
                for gpu in self.machine.gpus
            ):
                return wheel
        return None

    def for_companion(self, owner: Owner) -> str:
        """For an extension that was built against another PyTorch."""
        if self.torch is None:
            return f"Install PyTorch: {self.install(owner, [_torch_pin(owner) or 'torch'])}"
        release = self.torch.owner.version.partition("+")[0]
        if not self.torch.cuda and self.machine.gpus:
            return self.for_pytorch()
        floor = re.fullmatch(r"\w+ *>=([\d.]+)", _pytorch_requirement(owner))
        if floor and release and _series(release) < _series(floor[1]):
            return f"It needs PyTorch {floor[1]} or later. {self.for_pytorch()}"
        if self.torch.owner.installer == "conda":
            return (
                f"Replace it with a build for {self.torch}, from conda-forge if it is there: "
                + self.install(self.torch.owner, [owner.name])
            )
        if (version := self._companion(owner.name, release)) and self.torch.cuda:
            pins = [f"{owner.name}=={version}", f"torch=={release}"]
            index = ", from the index that PyTorch came from" * ("+" in self.torch.owner.version)
            command = self.install(
                owner, pins, replace=owner.version.startswith(version.rstrip("*"))
            )
            return f"Install the release for {self.torch}{index}: {command}"
        rebuild = f"Install a build of {owner.name} for {self.torch}, or rebuild it against that."
        pin = _torch_pin(owner)
        if not pin or pin == f"torch=={release}" or not release or not self.torch.cuda:
            return rebuild
        command = self.install(owner, [f"{owner.name}!={owner.version}", f"torch=={release}"])
        return f"{rebuild} If there is such a release, this finds it: {command}"

    def _companion(self, name: str, release: str) -> str | None:
        """The version of torchvision or torchaudio for a PyTorch release."""
        for wheel in self.table.pytorch.wheels:
            if _series(wheel.version) == _series(release) and name in wheel.companions:
                return wheel.companions[name].rpartition(".")[0] + ".*"
        # Between the table's rows, their numbers rose in step with PyTorch's, up to the newest.
        major, minor = _series(release)
        in_step = {"torchvision": (0, minor + 15), "torchaudio": (2, minor)}.get(name)
        newest = self.table.pytorch.wheels[0].companions.get(name)
        if major != 2 or not in_step or not newest:
            return None
        return "{}.{}.*".format(*min(in_step, _series(newest)))

    def for_libraries(self, owner: Owner, libraries: Sequence[str]) -> str:
        for_conda = owner.installer == "conda"
        if known := sorted({r for each in libraries if (r := nvidia.requirement(each, for_conda))}):
            return (
                f"Install that toolkit's libraries ({self.install(owner, known)}) and put their "
                "folder on LD_LIBRARY_PATH if it still does not find them."
            )
        return (
            f"Install the package that holds {libraries[0]}, or put its folder on LD_LIBRARY_PATH."
        )

    def for_gpu(self, owner: Owner, gpu: Gpu, uses_torch: bool) -> str:
        target = Target(False, gpu.capability)
        having = [each.version for each in self.table.toolkits.values() if each.has(target)]
        toolkits = f"CUDA {having[0]} to {having[-1]}" if having else "a later CUDA"
        if nvidia.is_package(owner):
            return f"Install a release of it for {toolkits}, with the package that brought it in."
        how = f"TORCH_CUDA_ARCH_LIST={target.dotted}"
        if not uses_torch:
            how = f"CUDAARCHS={target.number} (CMake) or {how} (PyTorch)"
        return (
            f"Install a build of {owner.name} that holds {target} ({toolkits} can build it), "
            f"or build it with {how}."
        )

    def channel_install(self, packages: Sequence[str]) -> str | None:
        """For a machine other than this one, whose driver the solver cannot see."""
        table = self.table
        # With no driver named, assume the oldest that knows every GPU.
        targets = [Target(False, gpu.capability) for gpu in self.machine.gpus]
        knowing = (each for each in table.built if all(map(table.toolkit(each).has, targets)))
        driver = self.machine.driver or next(knowing, table.built[-1])
        if all(variant.driver_floor > driver for variant in table.variants):
            return None
        usual = [name for name, row in table.packages.items() if not row.on_request]
        names = " ".join(map(shlex.quote, packages or usual))
        return f"CONDA_OVERRIDE_CUDA={driver} {CONDA_INSTALL} -c CHANNEL -c conda-forge {names}"


def _series(release: str) -> tuple[int, int]:
    match = re.match(r"(\d{1,3})\.(\d{1,3})", release, re.ASCII)
    return (int(match[1]), int(match[2])) if match else (0, 0)


def _torch_pin(owner: Owner) -> str | None:
    release = pinned_pytorch(owner)
    return f"torch=={release}" if release else None


def _pytorch_requirement(owner: Owner) -> str:
    return owner.requirement("torch") or owner.requirement("pytorch") or ""


def pinned_pytorch(owner: Owner) -> str | None:
    requirement = _pytorch_requirement(owner)
    pin = re.match(r"\w+ *(?:\(?== *|>=(?=.*,<))(\d+(?:\.\d+)+)", requirement)
    return pin[1] if pin else None


def _quoted(requirement: str) -> str:
    """In double quotes where that is enough, as the docs write them."""
    is_plain = re.fullmatch(r"[\w.=*+-]+", requirement)
    return f'"{requirement}"' if is_plain and "*" in requirement else shlex.quote(requirement)
