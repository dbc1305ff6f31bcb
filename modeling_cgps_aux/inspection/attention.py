"""Looking inside a model: what each head attends to, and where the words lie."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..evaluation.misses import prediction_order
from ..models.encoder_cgps import CGPSEncoder
from ..models.errors import InputError
from ..models.modeling_cgps import CGPSModel
from ..models.prediction import Prediction, Predictor
from ..models.teacher_forcing import IGNORE


@dataclass
class Explanation:
    prediction: Prediction
    words: list[str]  # as the model read them, with the end token
    attention: dict[str, Tensor]  # a title for each head -> its weights, (actions, words)


def explain(predictor: Predictor, command: str) -> Explanation:
    """Predict, then replay the prediction to see each output head's attention over the command."""
    if predictor.reads_grid:
        raise InputError("A model that reads a grid has no such attention. Plot its goal instead.")
    model, ids = predictor.model, predictor.reader.encode(command)
    (found,) = predictor.stream([command])
    explanation = Explanation(found, [predictor.words[index] for index in ids], {})
    if not isinstance(model, CGPSModel) or not found.tokens:
        return explanation

    def row(values: list[int]) -> Tensor:
        return torch.tensor([values], device=model.device)

    vocabulary = {word: index for index, word in predictor.words.items()}
    with torch.no_grad():
        output = model(
            row(ids),
            labels=row([*(vocabulary[token] for token in found.tokens), IGNORE]),
            aux_labels={
                name: row([*map(predictor.values[name].index, values), IGNORE])
                for name, values in found.aux.items()
            },
            output_attentions=True,
        )
    for stream in prediction_order(model):
        heads = output.head_attentions[stream][0, :, :-1].float().cpu()  # (H, actions, words)
        for number, weights in enumerate(heads, start=1):
            explanation.attention[f"{stream}, head {number}" if len(heads) > 1 else stream] = (
                weights
            )
    return explanation


def word_embeddings(predictor: Predictor) -> tuple[list[str], dict[str, Tensor]]:
    """The words of commands, and their functional and primitive vectors."""
    encoder, ids = predictor.model.encoder, list(predictor.reader.ids.values())
    if not isinstance(encoder, CGPSEncoder):
        raise InputError("Only a CGPS encoder has functional and primitive embeddings.")
    vectors = {
        "functional": encoder.functional.weight[encoder.functional_ids[ids]],
        "primitive": encoder.primitive.weight[ids],
    }
    return list(predictor.reader.ids), {
        kind: v.detach().float().cpu() for kind, v in vectors.items()
    }
