"""Write a paper, baseline or fast model as ONNX, to run without PyTorch."""

from pathlib import Path

from ..runs.kinds import open_model
from ..sharing.export import exportable, replacing_export, write_export
from ..sharing.page import PAGE_FILES, write_page
from .parsing import Parser


def run(argv: list[str]) -> int:
    parser = Parser("cgps export", __doc__)
    parser.add_argument("model", help="a run's folder, a checkpoint within it, or a Hub repository")
    parser.add_argument("--output_dir", type=Path, help="default: exports/ and the model's name")
    parser.add_argument(
        "--page", action="store_true", help="add a web page that runs it in the browser"
    )
    args = parser.parse(argv)

    family = exportable(open_model(args.model, "cpu"))
    folder = (args.output_dir or Path("exports", Path(args.model).resolve().name)).expanduser()
    with replacing_export(folder, optional=PAGE_FILES) as staging:
        if args.page:
            write_page(family, staging)
        write_export(family, staging)
    print(folder)
    return 0
