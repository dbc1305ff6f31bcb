"""Try a model in the browser."""

from ..sharing.demo import build_demo
from .parsing import Parser, positive


def run(argv: list[str]) -> int:
    parser = Parser("cgps demo", __doc__)
    parser.add_model()
    parser.add_argument("--host", default="127.0.0.1", help="default: this computer only")
    parser.add_argument("--port", type=positive, help="default: the first free one from 7860")
    args = parser.parse(argv)
    build_demo(args.model, args.device).launch(
        server_name=args.host, server_port=args.port, share=False
    )
    return 0
