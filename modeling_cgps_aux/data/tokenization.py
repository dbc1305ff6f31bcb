"""A word-level tokenizer, built from training pairs."""

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from ..models.errors import InputError
from ..models.processing_cgps import word_pattern
from .examples import Rows, as_examples

PAD, UNKNOWN, END = SPECIAL_TOKENS = ("<pad>", "<unk>", "</s>")
MAX_VOCABULARY = 10_000


def build_tokenizer(train: Rows) -> PreTrainedTokenizerFast:
    """A stock fast tokenizer that splits on white space, keeps case and appends an end token.

    Ids go to the special tokens, then to words of targets only, of both, and of commands only.
    """
    sources, targets = vocabulary(train)
    groups = (targets - sources, targets & sources, sources - targets)
    words = [*SPECIAL_TOKENS, *(word for group in groups for word in sorted(group))]
    ids = {word: index for index, word in enumerate(words)}

    backend = Tokenizer(models.WordLevel(ids, unk_token=UNKNOWN))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if any(" " in word for word in sources):  # such as gSCAN's "while spinning"
        backend.normalizer = normalizers.Replace(Regex(r"\s+"), " ")
        pattern = Regex(word_pattern(sources | targets))
        backend.pre_tokenizer = pre_tokenizers.Split(pattern, "removed", invert=True)
    backend.post_processor = processors.TemplateProcessing(
        single=f"$A {END}", special_tokens=[(END, ids[END])]
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token=PAD,
        unk_token=UNKNOWN,
        eos_token=END,
        clean_up_tokenization_spaces=False,
        model_input_names=["input_ids", "attention_mask"],
    )


def id_ranges(train: Rows) -> dict[str, int]:
    """The config fields that say which ids of `build_tokenizer(train)` each side uses."""
    sources, targets = vocabulary(train)
    return {
        "vocab_size": len(SPECIAL_TOKENS) + len(sources | targets),
        "target_vocab_size": len(SPECIAL_TOKENS) + len(targets),
        "first_source_id": len(SPECIAL_TOKENS) + len(targets - sources),
    }


def vocabulary(train: Rows) -> tuple[set[str], set[str]]:
    """The words of commands and of targets, if a model can have them."""
    examples = as_examples(train)
    sources = {word for example in examples for word in example.source}
    targets = {word for example in examples for word in example.target}
    if reserved := (sources | targets) & set(SPECIAL_TOKENS):
        raise InputError(f"The training data holds {min(reserved)!r}, a reserved token. Rename it.")
    if (size := len(sources | targets)) > MAX_VOCABULARY:
        raise InputError(
            f"The training data has {size:,} different words; the limit is {MAX_VOCABULARY:,}."
        )
    return sources, targets
