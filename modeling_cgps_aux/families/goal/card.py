"""What a goal model's card says of it."""

import json
from collections.abc import Mapping
from typing import Any

from ...checkpoints.record import RunRecord
from ...hub.card import MODEL_ID_LINE, About, grid_code, write_card
from ...markup import markdown
from ...models.configuration_goal import GoalConfig

PAPER = "[Spilsbury & Ilin (2022)](https://arxiv.org/abs/2207.02518)"
KINDS = {
    "factored": f"The factored attention of {PAPER}",
    "plain": f"The plain attention that {PAPER} compare theirs to",
    "transformer": "A small Transformer, as a control",
}
SUPERVISIONS = {
    "goal_cells": "scenes whose goal cells were labelled",
    "learned_mask": "the last frames of demonstrations, with no goal labelled",
    "fixed_mask": "the cell faced at the end of demonstrations, with no goal labelled",
}


def write_goal_card(
    record: RunRecord, config: GoalConfig, credit: str, sample: Mapping[str, Any]
) -> str:
    """`sample` has a mission, a grid, and the goals that the model finds there."""
    sparse = ", with an L1 penalty on word-attribute correlations" if config.sparsity else ""
    factors = markdown(" and ".join(factor["name"] for factor in config.factors))
    about = About(
        description=f"{KINDS[config.scorer]}{sparse}. It has {record.scores['parameters']:,} "
        f"parameters and finds the cells of a grid that a mission names, from their {factors}. It "
        f"was trained on {SUPERVISIONS[config.supervision]}.",
        usage=_usage(sample),
        measure="The share of scenes whose best-scored cell is a goal",
        data=f"{record.data['train']['rows']:,} training scenes. {credit}",
        limits=[
            "It knows only the words of its training missions, and refuses any other.",
            "It reads neither word order nor where a cell is, so it cannot follow a relation.",
        ],
        pipeline_tag="reinforcement-learning",
    )
    return write_card(record, about)


def _usage(sample: Mapping[str, Any]) -> str:
    mission = json.dumps(sample["mission"], ensure_ascii=False)
    return f"""from transformers import AutoModel, AutoTokenizer

{MODEL_ID_LINE}
tokenizer = AutoTokenizer.from_pretrained(model_id, trust_remote_code=True)
model = AutoModel.from_pretrained(model_id, trust_remote_code=True)
{grid_code(sample["grid"])}inputs = tokenizer([{mission}], return_tensors="pt")
logits = model(**inputs, grid=[grid]).logits[0]
print((logits == logits.max()).nonzero().tolist())
# {sample["goals"]}"""
