"""The entry point of `cgps`. It is outside the package, because importing that imports torch."""

import signal
import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

MENU = Path(__file__).with_name("modeling_cgps_aux") / "cli" / "menu.py"


def main() -> int:
    spec = spec_from_file_location("cgps_menu", MENU)  # by its path, which skips the package
    assert spec is not None and spec.loader is not None
    spec.loader.exec_module(menu := module_from_spec(spec))
    if (status := menu.answer(sys.argv[1:])) is not None:
        return status
    # Ctrl-C ends the imports at once, as a library would turn an exception into an ImportError.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    import_module(f"modeling_cgps_aux.cli.{sys.argv[1]}")
    signal.signal(signal.SIGINT, handler)
    return import_module("modeling_cgps_aux.cli").main()
