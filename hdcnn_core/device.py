"""Where and in what precision the arithmetic runs. None of it is part of a result's identity."""

import platform
from dataclasses import dataclass
from typing import Self, TypeVar

import torch
from torch import nn

from hdcnn_core.team import Team

Module = TypeVar("Module", bound=nn.Module)


@dataclass(frozen=True)
class Compute:
    device: torch.device
    dtype: torch.dtype
    team: Team = Team()  # noqa: RUF009  # it is frozen

    @classmethod
    def best(cls) -> Self:
        """CUDA if there is one, and bf16 only where it is native: emulated, it is slower than float32."""
        if torch.cuda.is_available():
            device = torch.device("cuda", torch.cuda.current_device())
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            device = torch.device("cpu")
            native = torch.cpu._is_avx512_bf16_supported()
        return cls(device, torch.bfloat16 if native else torch.float32)

    def describe(self) -> str:
        cpu = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else cpu
        workers = f"{self.team.size} × " * (self.team.size > 1)
        return f"{workers}{name}, {str(self.dtype).removeprefix('torch.')}"

    def place(self, module: Module) -> Module:
        module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return module

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)
