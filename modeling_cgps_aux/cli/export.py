"""Write a model as ONNX, with a predictor.py that runs it without PyTorch."""

from pathlib import Path

from ..runs.kinds import open_model
from ..sharing.export import exportable, replacing_export, write_export
from ..sharing.page import PAGE_FILES, prepare_page, write_page
from .parsing import Parser


def run(argv: list[str]) -> int:
    parser = Parser("cgps export", __doc__)
    parser.add_argument("model", help="a run's folder, a checkpoint within it, or a Hub repository")
    parser.add_argument("--output_dir", type=Path, help="default: exports/ and the model's name")
    parser.add_argument(
        "--page", action="store_true", help="add a web page that runs it in the browser"
    )
    add_weight_flags(parser)
    args = parser.parse(argv)

    saved = exportable(open_model(args.model, "cpu"))
    if args.page:
        prepare_page(saved)
    folder = (args.output_dir or Path("exports", Path(args.model).resolve().name)).expanduser()
    with replacing_export(folder, optional=PAGE_FILES) as staging:
        write_export(saved, staging, args.bits, args.data_dir)
        if args.page:
            write_page(saved, staging)
    print(folder)
    return 0


def add_weight_flags(parser: Parser) -> None:
    parser.add_argument(
        "--bits",
        type=int,
        choices=(8, 32),
        help="of large weights; default: 8, unless that costs a point on the run's pairs",
    )
    parser.add_settings("data_dir")
