"""Upload a model to the Hub with its code, card and endpoint handler, or its demo as a Space."""

from pathlib import Path

from ..hub.publishing import Destination, check_publishable, publish
from .parsing import Parser


def run(argv: list[str]) -> int:
    parser = Parser("cgps publish", __doc__)
    parser.add_argument("model", type=Path, help="a run's folder, or a checkpoint within it")
    parser.add_argument("repo_id", help="such as user/my-model")
    parser.add_argument("--private", action="store_true", help="make the repository private")
    parser.add_argument(
        "--space", action="store_true", help="upload the demo, with the model in it"
    )
    parser.add_argument("--revision", help="the branch to upload to; default: main")
    parser.add_argument("--dry_run", action="store_true", help="list the files, and send nothing")
    args = parser.parse(argv)

    destination = Destination(
        args.repo_id, private=args.private or None, space=args.space, revision=args.revision
    )
    if not args.dry_run:
        print(publish(args.model, destination))
        return 0
    check_publishable(args.model)
    with destination.assembled(args.model) as folder:
        for file in sorted(path for path in folder.rglob("*") if path.is_file()):
            print(f"{file.stat().st_size:>11,}  {file.relative_to(folder).as_posix()}")
    return 0
