"""Upload a model to the Hub with its code and card, or a Space in which anyone can try it."""

import logging
from pathlib import Path

from ..plugins import require
from ..runs.card import privacy_notice
from ..runs.kinds import open_model
from ..runs.loading import find_record
from ..runs.publishing import PAID_PLAN, Destination, check_publishable, publish
from ..sharing.demo import assemble_space
from ..sharing.export import exportable
from ..sharing.page import assemble_static_space, prepare_page
from .export import add_weight_flags
from .parsing import Parser

logger = logging.getLogger(__name__)


def run(argv: list[str]) -> int:
    parser = Parser("cgps publish", __doc__)
    parser.add_argument("model", type=Path, help="a run's folder, or a checkpoint within it")
    parser.add_argument("repo_id", help="such as user/my-model")
    visibility, space = parser.add_mutually_exclusive_group(), parser.add_mutually_exclusive_group()
    visibility.add_argument(
        "--private", action="store_true", default=None, help="the default for a model of your data"
    )
    visibility.add_argument(
        "--public",
        action="store_false",
        dest="private",
        default=None,
        help="let anyone download it, with all that it holds of your data",
    )
    space.add_argument(
        "--static_space",
        action="store_true",
        help="upload a free page that runs an anchor, paper, baseline or fast model",
    )
    space.add_argument(
        "--space", action="store_true", help="upload the Gradio demo; needs a paid plan"
    )
    parser.add_argument("--revision", help="the branch to upload to; default: main")
    parser.add_argument("--dry_run", action="store_true", help="list the files, and send nothing")
    add_weight_flags(parser)
    args = parser.parse(argv)
    if (args.bits or args.data_dir) and not args.static_space:
        parser.error("--bits and --data_dir are for --static_space")

    # What a Space needs is checked first, so that a refusal leaves no empty repository behind.
    saved = exportable(open_model(args.model.resolve(), "cpu")) if args.static_space else None
    record = find_record(args.model.resolve())
    notice = privacy_notice(record.settings if record else None)
    destination = Destination(args.repo_id, notice, args.private, revision=args.revision)
    if args.space:
        require("gradio", extra="demo")
        logger.warning(PAID_PLAN)
        destination.sdk, destination.assemble = "gradio", assemble_space
    elif saved:
        prepare_page(saved)
        destination.sdk = "static"
        destination.assemble = lambda _, folder, name: assemble_static_space(
            saved, folder, name, bits=args.bits, data_dir=args.data_dir
        )

    if not args.dry_run:
        print(publish(args.model, destination))
        return 0
    check_publishable(args.model)
    with destination.assembled(args.model) as folder:
        for file in sorted(path for path in folder.rglob("*") if path.is_file()):
            print(f"{file.stat().st_size:>11,}  {file.relative_to(folder).as_posix()}")
    return 0
