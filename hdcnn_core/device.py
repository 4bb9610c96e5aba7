"""Chooses the device and the precision. Neither is part of a stage's key."""

import platform
import warnings
from dataclasses import dataclass
from typing import Self

import torch
from torch import nn

from hdcnn_core.distributed import ProcessGroup


@dataclass(frozen=True)
class Compute:
    device: torch.device
    dtype: torch.dtype
    process_group: ProcessGroup = ProcessGroup()  # noqa: RUF009  # it is frozen

    @classmethod
    def best(cls) -> Self:
        """Return a GPU that works, or else the CPU. Use bf16 only where native: emulated, it is slow."""
        if (index := _working_gpu()) is not None:
            torch.cuda.set_device(device := torch.device("cuda", index))
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            device = torch.device("cpu")
            native = cpu_has("avx512_bf16")
        return cls(device, torch.bfloat16 if native else torch.float32)

    def describe(self) -> str:
        cpu = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else cpu
        workers = f"{self.process_group.size} × " * (self.process_group.size > 1)
        return f"{workers}{name}, {str(self.dtype).removeprefix('torch.')}"

    def place[M: nn.Module](self, module: M) -> M:
        module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return module

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)


def cpu_has(instructions: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(instructions))


def gpu_fault(index: int) -> str | None:
    """Run a convolution on this GPU. Return why that failed, or None if it worked.

    `torch.cuda.is_available()` is also true of a card for which this torch has no kernels.
    """
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is built without CUDA, and only CUDA GPUs are supported"
    try:
        with warnings.catch_warnings(action="ignore"):  # they repeat the error, at length
            ones = torch.ones(1, 8, 3, 3, device=torch.device("cuda", index))
            nn.functional.conv2d(ones, ones).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        cause = str(error).strip().partition("\n")[0].partition(". Please ")[0]
        return f"torch {torch.__version__} cannot run on it ({cause})"
    return None


def _working_gpu() -> int | None:
    """Return the current GPU if it works, or else the first that does."""
    if not torch.cuda.is_available():
        return None
    # Before CUDA is set up the current one is the first, and asking would raise if setting up fails.
    current = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    indices = dict.fromkeys([current, *range(torch.cuda.device_count())])
    return next((index for index in indices if not gpu_fault(index)), None)
