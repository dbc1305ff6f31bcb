"""Which threads, memory and precision suit a model on this machine."""

import os

import torch

_spared: list[int] = []  # the threads that torch had before `use_one_thread`


def use_one_thread() -> None:
    """A second gains little at our own widths, and stalls every step while its core is busy."""
    if not _threads_are_set():
        _spared.append(torch.get_num_threads())
        torch.set_num_threads(1)


def use_all_cores() -> None:
    """Undo `use_one_thread`, for a model that is wide enough. A user's own choice stands."""
    if _spared and not _threads_are_set():
        torch.set_num_threads(max(_spared))
    _spared.clear()


def keep_freed_memory() -> None:
    """Stop glibc from giving back each step's memory, only to fault it in again for the next.

    It keeps up to twice the largest block that was freed, of those under 32 MiB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def _threads_are_set() -> bool:
    return bool(os.environ.keys() & {"OMP_NUM_THREADS", "MKL_NUM_THREADS"})


def fast_precision(use_cpu: bool) -> dict[str, bool]:
    """The Trainer's arguments for bf16, where the device computes it and does not emulate it."""
    if not use_cpu and torch.accelerator.is_available():
        native = torch.cuda.is_available() and torch.cuda.is_bf16_supported(False)
        return {"bf16": True} if native else {}
    offered = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    native = offered.get("avx512_bf16") or offered.get("amx_bf16")
    return {"bf16": True, "use_cpu": True} if native else {}
