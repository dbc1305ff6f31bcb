"""`accelerate launch training/train.py ...`, with the flags of `cgps train`."""

import sys

try:
    from modeling_cgps_aux.cli import main
except KeyboardInterrupt:
    print("Stopped.", file=sys.stderr)
    sys.exit(130)

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
