"""Drawing to a file with matplotlib, which is an optional extra."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.writing import replacing
from ..models.errors import unknown
from ..plugins import require

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = (".png", ".pdf", ".svg")


def save_figure(draw: Callable[[], "Figure"], path: Path) -> None:
    """Call `draw` with mathtext off, so that a word with dollar signs in it stays a word."""
    if path.suffix.lower() not in FORMATS:
        raise unknown("image format", path.suffix, FORMATS)
    matplotlib = require("matplotlib", extra="plot")
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
        figure = draw()
        with replacing(path) as partial:
            figure.savefig(partial, format=path.suffix[1:].lower(), dpi=130)
