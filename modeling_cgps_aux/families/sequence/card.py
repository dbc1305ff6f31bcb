"""What a sequence model's card says of it."""

import json
from collections.abc import Sequence

import numpy as np
from transformers import PreTrainedConfig

from ...checkpoints.record import RunRecord
from ...hub.card import MODEL_ID_LINE, About, grid_code, write_card
from ...markup import code_block, markdown
from ...models.prediction import Prediction

PAPER = "[Jiang & Bansal (2021)](https://aclanthology.org/2021.emnlp-main.505/)"
GROUNDED_KINDS = {
    "lstm": "The LSTM baseline for grounded commands of Ruis et al. (2020)",
    "walker": "A model of ours for grounded commands, which joins the factored attention of "
    f"Spilsbury & Ilin (2022) to auxiliary sequences in the manner of {PAPER}",
}


def write_sequence_card(
    record: RunRecord,
    config: PreTrainedConfig,
    credit: str,
    samples: Sequence[Prediction],
    induced: str | None = None,
    grid: np.ndarray | None = None,
) -> str:
    """`samples` are the model's own outputs, and `grid` is that of the first, if it has one.

    `induced` is the report of induction, if it ran.
    """
    widget = [{"text": s.source, "output": {"text": " ".join(s.tokens)}} for s in samples]
    inputs = "the command" if grid is None else "the command and the grid"
    rules = f"\n\n{code_block(induced, 'text')}" if induced else ""
    about = About(
        description=_description(record, config),
        usage=_usage(samples[0], grid),
        measure=f"Exact match of the whole output, decoded greedily from {inputs} alone",
        data=f"{record.data['train']['rows']:,} training pairs. {credit}".strip() + rules,
        limits=[
            "It knows only the words of its training commands, and refuses any other.",
            "It does not check grammar: known words in a meaningless order still give an output.",
        ],
        pipeline_tag="text-generation",
        widget=widget if grid is None else None,  # a widget cannot take a grid
    )
    return write_card(record, about)


def _description(record: RunRecord, config: PreTrainedConfig) -> str:
    if config.model_type != "cgps":
        kind = "A stock T5, trained from scratch as a control"
    elif config.decoder_type == "transformer":
        kind = f"A CGPS-Transformer, the model of {PAPER}"
    elif config.decoder_type in GROUNDED_KINDS:
        kind = GROUNDED_KINDS[config.decoder_type]
    else:
        decoder = markdown(config.decoder_type)
        kind = f"A variant of the model of {PAPER}, with a {decoder} decoder in place of theirs"
    streams = ", ".join(markdown(stream["name"]) for stream in getattr(config, "aux_streams", []))
    supervision = (
        f"the auxiliary streams {streams}, which it predicts for itself"
        if streams
        else "nothing else"
    )
    if getattr(config, "word_classes", None):
        supervision += ". It shares embeddings within word classes found in the training pairs"
    if getattr(config, "decoder_type", None) == "walker":
        supervision += (
            ". The cell on which each demonstration's walk ends taught it which object to pick"
        )
    if start := record.settings.get("model_name_or_path"):
        supervision += f". It started from {markdown(start)}"
    return (
        f"{kind}. It has {record.scores['parameters']:,} parameters and turns a command into a "
        f"sequence of actions. It was trained on command-action pairs and {supervision}."
    )


def _usage(sample: Prediction, grid: np.ndarray | None) -> str:
    setup, keyword = ("", "") if grid is None else (grid_code(grid.tolist()), ", grid=[grid]")
    command = json.dumps(sample.source, ensure_ascii=False)
    return f"""from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

{MODEL_ID_LINE}
tokenizer = AutoTokenizer.from_pretrained(model_id, trust_remote_code=True)
model = AutoModelForSeq2SeqLM.from_pretrained(model_id, trust_remote_code=True)
{setup}output = model.generate(**tokenizer([{command}], return_tensors="pt"){keyword})
print(tokenizer.decode(output[0], skip_special_tokens=True))
# {" ".join(sample.tokens)}"""
