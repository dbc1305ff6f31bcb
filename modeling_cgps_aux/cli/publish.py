"""Upload a model to the Hub with its code and card, or a Space in which anyone can try it."""

import logging
from pathlib import Path

from ..plugins import require
from ..runs.kinds import open_model
from ..runs.publishing import PAID_PLAN, Destination, assemble_space, check_publishable, publish
from ..sharing.export import exportable
from ..sharing.page import assemble_static_space, page_files
from .parsing import Parser

logger = logging.getLogger(__name__)


def run(argv: list[str]) -> int:
    parser = Parser("cgps publish", __doc__)
    parser.add_argument("model", type=Path, help="a run's folder, or a checkpoint within it")
    parser.add_argument("repo_id", help="such as user/my-model")
    parser.add_argument("--private", action="store_true", help="make the repository private")
    parser.add_argument(
        "--static_space",
        action="store_true",
        help="upload a page that runs a paper, baseline or fast model in the browser; free",
    )
    parser.add_argument(
        "--space", action="store_true", help="upload the Gradio demo; needs a paid plan"
    )
    parser.add_argument("--revision", help="the branch to upload to; default: main")
    parser.add_argument("--dry_run", action="store_true", help="list the files, and send nothing")
    args = parser.parse(argv)
    if args.space and args.static_space:
        parser.error("Give --space or --static_space, not both")

    destination = Destination(args.repo_id, private=args.private or None, revision=args.revision)
    # What a Space needs is checked here, so that a refusal leaves no empty repository behind.
    if args.space:
        require("gradio", extra="demo")
        logger.warning(PAID_PLAN)
        destination.sdk, destination.assemble = "gradio", assemble_space
    elif args.static_space:
        family = exportable(open_model(args.model.resolve(), "cpu"))
        page_files()
        destination.sdk = "static"
        destination.assemble = lambda _, folder, name: assemble_static_space(family, folder, name)

    if not args.dry_run:
        print(publish(args.model, destination))
        return 0
    check_publishable(args.model)
    with destination.assembled(args.model) as folder:
        for file in sorted(path for path in folder.rglob("*") if path.is_file()):
            print(f"{file.stat().st_size:>11,}  {file.relative_to(folder).as_posix()}")
    return 0
