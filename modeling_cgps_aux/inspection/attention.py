"""Looking inside a model: what each head attends to, and where the words lie."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..models.encoder_cgps import CGPSEncoder
from ..models.errors import InputError
from ..models.prediction import Prediction, Predictor
from ..models.teacher_forcing import IGNORE


@dataclass
class Explanation:
    prediction: Prediction
    words: list[str] = field(default_factory=list)  # as the model read them, with the end token
    # A title for each head -> its weights, (actions, words).
    attention: dict[str, Tensor] = field(default_factory=dict)


@torch.no_grad()
def explain(predictor: Predictor, command: str) -> Explanation:
    """Predict, then replay the prediction to see each output head's attention over the command."""
    model, processor, found = predictor.model, predictor.processor, predictor.one(command)
    pair = processor.encode_pair(processor.read(command), found.tokens, found.aux)
    explanation = Explanation(found, [*processor.read(command), processor.tokenizer.eos_token])
    if not found.tokens:
        return explanation

    def row(ids: list[int]) -> Tensor:
        return torch.tensor([ids], device=model.device)

    output = model(
        row(pair["input_ids"]),
        labels=row([*pair["labels"][:-1], IGNORE]),
        aux_labels={name: row([*ids, IGNORE]) for name, ids in pair["aux_labels"].items()},
        output_attentions=True,
    )
    for stream in model.stream_order:
        heads = output.head_attentions[stream][0, :, : len(found.tokens)].float().cpu()  # (H, T, S)
        for number, weights in enumerate(heads, start=1):
            title = f"{stream}, head {number}" if len(heads) > 1 else stream
            explanation.attention[title] = weights
    return explanation


def word_embeddings(predictor: Predictor) -> tuple[list[str], dict[str, Tensor]]:
    """The words of commands, and their functional and primitive vectors."""
    encoder, ids = predictor.model.encoder, list(predictor.processor.words.values())
    if not isinstance(encoder, CGPSEncoder):
        raise InputError("Only a CGPS encoder has functional and primitive embeddings.")
    vectors = {
        "functional": encoder.functional.weight[encoder.functional_ids[ids]],
        "primitive": encoder.primitive.weight[ids],
    }
    return list(predictor.processor.words), {
        kind: v.detach().float().cpu() for kind, v in vectors.items()
    }
