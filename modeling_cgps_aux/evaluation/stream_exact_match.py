"""Exact match of programs and auxiliary streams, as an `evaluate` metric."""

from typing import Any

import datasets
import evaluate

from modeling_cgps_aux.evaluation.scores import exact_match_scores

INPUTS = """
Args:
    predictions, references: A text, or a list of tokens, for each example.
    aux_predictions, aux_references: Optional. Stream name -> one list of values for each example.
    unordered: Optional. Whether the order of a node's children does not count.
Returns:
    exact_match, and aux_NAME_exact_match for each stream, from 0 to 1.
"""


class StreamExactMatch(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        kinds = (datasets.Sequence(text), text)
        return evaluate.MetricInfo(
            description="The share of outputs that are the same program as their reference.",
            citation="",
            inputs_description=INPUTS,
            features=[
                datasets.Features({"predictions": a, "references": b}) for a in kinds for b in kinds
            ],
        )

    def _compute(self, predictions: Any, references: Any, **options: Any) -> dict[str, float]:
        return exact_match_scores(list(predictions), list(references), **options)
