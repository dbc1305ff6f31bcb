"""The confidence of a stock sequence-to-sequence model, whose `generate` gives none."""

from collections.abc import Mapping

import torch
from torch import Tensor
from transformers import PreTrainedModel

MAX_LOGITS = 2**24  # at once: a pretrained vocabulary is large


@torch.no_grad()
def stock_confidence(
    model: PreTrainedModel, inputs: Mapping[str, Tensor], sequences: Tensor
) -> Tensor:
    """The probability of each output, (B * outputs for each command,), whatever chose it."""
    rows = torch.arange(len(sequences), device=sequences.device)
    commands = rows // (len(sequences) // len(inputs["input_ids"]))
    tokens, log_probs = sequences[:, 1:], []
    ends = tokens == model.config.eos_token_id
    is_padding = ends.cumsum(1) > ends
    for part in rows.split(max(MAX_LOGITS // (tokens.shape[1] * model.config.vocab_size), 1)):
        logits = model(
            **{name: ids[commands[part]] for name, ids in inputs.items()},
            decoder_input_ids=sequences[part, :-1],
            use_cache=False,
        ).logits
        steps = logits.float().log_softmax(-1).gather(2, tokens[part, :, None])[..., 0]
        log_probs.append(steps.masked_fill(is_padding[part], 0.0).sum(1))
    return torch.cat(log_probs).exp()
