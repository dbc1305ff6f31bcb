"""A pretrained encoder-decoder with no memory but the streams, which it decides first.

The chain decoder's heads predict the counters from the backbone's reading of the command. The
backbone's decoder is then shown only the counters of this step and the last. As in the paper, its
output is the query of one last attention, whose values are the command's words out of context, and
that gives the token. No part sees how long the output has grown, so none can stop at the training
lengths.
"""

import torch
from torch import Tensor, nn
from transformers import DynamicCache, EncoderDecoderCache, PreTrainedModel

from .configuration_pretrained import CGPSPretrainedConfig
from .decoder import State
from .decoder_chain import counter_heads, read_counters
from .decoder_pretrained import BackboneDecoder, narrowed
from .encoder import Encoded
from .layers import NEVER, Attention, Trace, add_noise, module_list


class StreamsFirstDecoder(BackboneDecoder):
    needs_streams = memoryless = True
    tabulates = False  # unlike words of one class, no two commands share their counters

    def __init__(self, config: CGPSPretrainedConfig, backbone: PreTrainedModel | None) -> None:
        super().__init__(config, backbone)
        self.order = [*range(1, len(self.streams)), 0]
        self.narrow = nn.ModuleDict(
            {name: nn.Linear(self.width, config.hidden_size) for name in ("c", "f", "p", "query")}
        )
        self.heads = module_list(counter_heads(config))
        self.embeddings = module_list(
            nn.Embedding(size + 1, self.width) for size in self.blank_frame[1:] * 2
        )
        self.attention = Attention(config)
        self.output = nn.Linear(config.hidden_size, len(config.target_ids))

    def start(self, encoded: Encoded, trace: Trace) -> State:
        tensors = self.encode(encoded, trace)
        (command, mask), (ids,) = tensors["command"], tensors["ids"]
        words = self.backbone.get_input_embeddings()(ids)
        seen = Encoded(ids, mask, {})
        for name, wide in {"c": command, "f": words, "p": words}.items():
            vectors = narrowed(self.narrow[name], wide)
            seen.vectors[name] = add_noise(vectors, self.config.embedding_noise, self.training)
        tensors["padding"] = (seen.padding,)
        tensors["head-action"] = self.attention.memory(seen.vectors["c"], seen.vectors["p"])
        for stream, head in zip(self.streams[1:], self.heads, strict=True):
            tensors[f"head-{stream}"] = head.memory(seen)

        # One idle step has the backbone project the command once, for all steps to attend to.
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        self._decode(self.start_vector().expand(len(ids), 1, -1), command, mask, cache)
        layers = cache.cross_attention_cache.layers
        tensors["keys"] = tuple(layer.keys for layer in layers)
        tensors["values"] = tuple(layer.values for layer in layers)
        return State(tensors, trace)

    def step(self, state: State, previous: Tensor) -> State:
        tensors = state.tensors | {"previous": (previous,)}
        return State(tensors, state.trace, state.length + previous.shape[1])

    def predict(self, state: State, column: int, current: Tensor) -> Tensor:
        counters = read_counters(state.tensors["previous"][0].expand_as(current), current)
        if column == 0:
            return self._token(state, counters)
        return self.heads[column - 1](counters, state, f"head-{self.streams[column]}")

    def penalty(self, state: State, current: Tensor) -> Tensor:
        counters = read_counters(state.tensors["previous"][0], current)
        return torch.stack([head.penalty(counters) for head in self.heads]).sum(0)

    def _token(self, state: State, counters: Tensor) -> Tensor:
        _, rows, steps = counters.shape
        each = [table(ids) for table, ids in zip(self.embeddings, counters, strict=True)]
        vectors = add_noise(torch.stack(each).sum(0), self.config.state_noise, self.training)
        vectors = self.loudness() * vectors

        def spread(name: str) -> list[Tensor]:
            """Each step is a sequence of its own: (B, ...) -> (B * T, ...)."""
            group = state.tensors[name]
            return [t[:, None].expand(-1, steps, *t.shape[1:]).flatten(0, 1) for t in group]

        cache = None  # gradient checkpointing keeps none
        if attended := list(zip(spread("keys"), spread("values"), strict=True)):
            cache = EncoderDecoderCache(DynamicCache(), DynamicCache(attended))
        command, mask = spread("command")
        hidden = self._decode(vectors.flatten(0, 1)[:, None], command, mask, cache)
        query = narrowed(self.narrow["query"], hidden).view(rows, steps, -1)
        (padding,), record = state.tensors["padding"], state.trace.attentions("head-action")
        own = self.output(self.attention(query, state.tensors["head-action"], padding, record))
        logits = own.new_full((rows, steps, self.config.vocab_size), NEVER)
        logits[..., self.config.target_ids] = own
        return logits

    def _decode(
        self, vectors: Tensor, command: Tensor, mask: Tensor, cache: EncoderDecoderCache | None
    ) -> Tensor:
        return self.backbone.get_decoder()(
            inputs_embeds=vectors.to(command.dtype),
            encoder_hidden_states=command,
            encoder_attention_mask=mask,
            **self.cache_options(cache),
        ).last_hidden_state
