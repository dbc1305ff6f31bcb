"""Build a tokenizer from training pairs, show it, and save it for `AutoTokenizer`."""

import sys
from pathlib import Path

from modeling_cgps_aux.cli.main import guarded
from modeling_cgps_aux.cli.parsing import Parser
from modeling_cgps_aux.data.files import read_pairs
from modeling_cgps_aux.data.tokenization import SPECIAL_TOKENS, build_tokenizer, id_ranges
from modeling_cgps_aux.models.validation import InputError
from modeling_cgps_aux.tasks import DEFAULT_TASK, find_task, load_splits


def run(argv: list[str]) -> int:
    parser = Parser("build_tokenizer.py", __doc__)
    parser.add_argument("--task", help=f"default: {DEFAULT_TASK}")
    parser.add_argument("--train_file", type=Path, help="your own pairs, instead")
    parser.add_argument("--data_dir", help="folder of official files (or set CGPS_DATA_DIR)")
    parser.add_argument("--output_dir", type=Path, help="where to save it")
    parser.add_argument("--text", help="a command to show encoded; default: one from training")
    args = parser.parse(argv)
    if args.task and args.train_file:
        raise InputError("Give either --task or --train_file.")
    if args.output_dir and (
        args.output_dir.is_file() or (args.output_dir / "config.json").exists()
    ):
        raise InputError(
            f"{args.output_dir} is a file or holds a model. Choose another --output_dir."
        )

    if args.train_file:
        train = read_pairs(args.train_file)
    else:
        train = load_splits(find_task(args.task or DEFAULT_TASK), args.data_dir)["train"]
    tokenizer, ranges = build_tokenizer(train), id_ranges(train)

    for index, word in enumerate(tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))):
        sides = {
            "targets": index < ranges["target_vocab_size"],
            "commands": index >= ranges["first_source_id"],
        }
        use = "special" if word in SPECIAL_TOKENS else " and ".join(filter(sides.get, sides))
        print(f"{index:4}  {word:16} {use}")
    text = args.text or " ".join(train[len(train) // 2].source)
    print(f"\n{text} -> {tokenizer(text).input_ids}")
    if args.output_dir:
        tokenizer.save_pretrained(args.output_dir)
        print(f"Saved in {args.output_dir}.")
    return 0


if __name__ == "__main__":
    sys.exit(guarded(lambda: run(sys.argv[1:])))
