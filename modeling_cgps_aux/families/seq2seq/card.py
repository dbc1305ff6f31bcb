"""What a sequence model's card says of it."""

import json
from collections.abc import Sequence

from ...checkpoints.record import RunRecord
from ...hub.card import MODEL_ID_LINE, About
from ...markup import code_block
from ...models.prediction import Prediction

PAPER = "[Jiang & Bansal (2021)](https://aclanthology.org/2021.emnlp-main.505/)"


def about_sequence_model(
    record: RunRecord,
    kind: str,
    supervision: str,
    credit: str,
    samples: Sequence[Prediction],
    induced: str | None = None,
) -> About:
    """`samples` are the model's own outputs, and `induced` the report of induction, if it ran."""
    rules = f"\n\n{code_block(induced, 'text')}" if induced else ""
    return About(
        description=f"{kind}. It has {record.scores['parameters']:,} parameters and turns a "
        "command into a sequence of actions. It was trained on command-action pairs and "
        f"{supervision}.",
        usage=usage(samples[0]),
        measure="Exact match of the whole output, decoded greedily from the command alone",
        data=f"{record.data['train']['rows']:,} training pairs. {credit}".strip() + rules,
        limits=[
            "It knows only the words of its training commands, and refuses any other.",
            "It does not check grammar: known words in a meaningless order still give an output.",
        ],
        pipeline_tag="translation",  # "text-generation" would promise a causal language model
        widget=[{"text": s.source, "output": {"text": s.text}} for s in samples],
    )


def usage(sample: Prediction, setup: str = "", keywords: str = "") -> str:
    command = json.dumps(sample.source, ensure_ascii=False)
    return f"""from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

{MODEL_ID_LINE}
tokenizer = AutoTokenizer.from_pretrained(model_id, trust_remote_code=True)
model = AutoModelForSeq2SeqLM.from_pretrained(model_id, trust_remote_code=True)
{setup}output = model.generate(**tokenizer([{command}], return_tensors="pt"){keywords})
print(tokenizer.decode(output[0], skip_special_tokens=True))
# {sample.text}"""
