"""Try a model in the browser, or the page that `cgps export --page` wrote."""

from pathlib import Path

from ..sharing.demo import build_demo
from ..sharing.page import SETTINGS, page_server
from .parsing import Parser, positive


def run(argv: list[str]) -> int:
    parser = Parser("cgps demo", __doc__)
    parser.add_model()
    parser.add_argument("--host", default="127.0.0.1", help="default: this computer only")
    parser.add_argument("--port", type=positive, help="default: a free one")
    args = parser.parse(argv)
    if ((folder := Path(args.model).expanduser()) / SETTINGS).is_file():
        with page_server(folder, args.host, args.port or 0) as server:
            print(f"Open http://{args.host}:{server.server_port}", flush=True)
            server.serve_forever()
        return 0
    build_demo(args.model, args.device).launch(
        server_name=args.host, server_port=args.port, share=False
    )
    return 0
