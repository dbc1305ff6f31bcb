"""Running a subcommand, and turning errors into one line and an exit status."""

import io
import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from typing import Any, TextIO

from ..models.validation import InputError
from ..training.arguments import use_one_thread
from .menu import BAD_INPUT, answer

FAILED = 1
OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory|bad_alloc")


def discard(stream: TextIO) -> None:
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


class PipeSafeStream:
    """A stream that discards what it is given once its reader has gone, so the work goes on."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        self._try(self.stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._try(self.stream.flush)

    def _try(self, method: Callable[..., Any], *arguments: str) -> None:
        try:
            method(*arguments)
        except BrokenPipeError:
            discard(self.stream)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)

    def run() -> int:
        if (status := answer(arguments)) is not None:
            return status
        name = arguments[0]
        command = import_module(f".{name}", __package__)
        if name == "predict":  # its output is all of its work
            return command.run(arguments[1:])
        with redirect_stdout(stdout := PipeSafeStream(sys.stdout)):
            status = command.run(arguments[1:])
        stdout.flush()
        return status

    with redirect_stderr(PipeSafeStream(sys.stderr)):
        return guarded(run)


class OncePerFile(logging.Filter):
    """Lets a note on a file through once, though each of several models reads that file."""

    def __init__(self) -> None:
        super().__init__("modeling_cgps_aux.data")
        self.said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if not super().filter(record):
            return True
        is_new = record.getMessage() not in self.said
        self.said.add(record.getMessage())
        return is_new


def guarded(command: Callable[[], int]) -> int:
    """Run a command with notes on standard error, and no traceback for what a user can cause."""
    is_first_process = os.environ.get("RANK", "0") == "0"
    logger, handler = logging.getLogger("modeling_cgps_aux"), logging.StreamHandler(sys.stderr)
    logger.setLevel(logging.INFO if is_first_process else logging.ERROR)
    handler.addFilter(OncePerFile())
    logger.addHandler(handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8, where Windows would use its code page. A terminal keeps its
        # own encoding, which may lack a word's script.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    use_one_thread()
    try:
        return command()
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        discard(sys.stdout)
        return FAILED
    except (InputError, FloatingPointError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or OUT_OF_MEMORY.search(str(error))):
            raise
        print(
            "error: Out of memory. Try a smaller batch, fewer beams or less data.", file=sys.stderr
        )
        return FAILED
    except KeyboardInterrupt as stop:
        logger.warning(str(stop) or "Stopped.")
        return 128 + getattr(stop, "signal_number", signal.SIGINT)
    finally:
        logger.removeHandler(handler)
