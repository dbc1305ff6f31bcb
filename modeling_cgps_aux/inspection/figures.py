"""Drawing to a file with matplotlib, which is an optional extra."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.writing import replacing
from ..models.errors import unknown
from ..plugins import require

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

FORMATS = (".png", ".pdf", ".svg")


def save_figure(draw: Callable[[], "Figure"], path: Path) -> None:
    """Call `draw` with mathtext off, so that a word with dollar signs in it stays a word."""
    if path.suffix.lower() not in FORMATS:
        raise unknown("image format", path.suffix, FORMATS)
    matplotlib = require("matplotlib", extra="plot")
    settings = {"text.parse_math": False, "text.usetex": False}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        figure = draw()
        lacking = _add_fonts(figure)
        with replacing(path) as partial:
            figure.savefig(partial, format=path.suffix[1:].lower(), dpi=130)
    if lacking:
        logger.warning(
            "No installed font has %s, so %s shows boxes for some words. Install one, such as Noto "
            "Sans, and delete %s.",
            ", ".join(sorted(lacking)[:5]),
            path,
            Path(matplotlib.get_cachedir(), "fontlist-*.json"),
        )


def _add_fonts(figure: "Figure") -> set[str]:
    """Give each text the installed fonts that it needs. Returns the characters that none has."""
    from matplotlib import font_manager
    from matplotlib.text import Text

    def missing(characters: set[str], path: str) -> set[str]:
        font = font_manager.get_font(path)
        return {each for each in characters if not font.get_char_index(ord(each))}

    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    used = {each for text in texts for each in text.get_text() if not each.isspace()}
    lacking, families = missing(used, font_manager.findfont(font_manager.FontProperties())), []
    for font in font_manager.fontManager.ttflist:
        if lacking and "Last Resort" not in font.name and Path(font.fname).is_file():
            before, lacking = lacking, missing(lacking, font.fname)
            families += [font.name] if lacking != before else []
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), *families])
    return lacking
