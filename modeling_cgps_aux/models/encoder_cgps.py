"""The CGPS encoder: a word's role (f) is kept apart from its meaning (p)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .attention_folded import make_attention
from .configuration_cgps import CGPSConfig
from .encoder import Encoded, Encoder
from .encoder_pretrained import PretrainedWords
from .layers import (
    FeedForward,
    PositionBias,
    Trace,
    add_noise,
    dropout,
    make_norm,
    mean_square,
    module_list,
)

PRETRAINED_DROPOUT = 0.1


class EncoderLayer(nn.Module):
    def __init__(self, config: CGPSConfig) -> None:
        super().__init__()
        self.dropout = config.dropout
        self.norm = make_norm(config)
        self.attention = make_attention(config)
        self.feed_forward = FeedForward(config)

    def forward(self, hidden: Tensor, bias: Tensor, trace: Trace) -> Tensor:
        normed = self.norm(hidden)
        memory = self.attention.memory(normed, normed)
        mixed = self.attention(normed, memory, bias, trace.attentions("encoder_attentions"))
        return self.feed_forward(hidden + dropout(mixed, self.dropout, self.training))


class CGPSEncoder(Encoder):
    """Contextualises the functional embeddings only; the primitive ones pass through untouched."""

    settings = (
        *("hidden_size", "intermediate_size", "num_attention_heads", "encoder_layers", "dropout"),
        *("block_style", "position_buckets", "position_tilt", "position_decay", "word_classes"),
        *("embedding_std", "embedding_noise", "embedding_penalty", "word_dropout", "clean_every"),
    )
    term_names = ("embedding_penalty",)
    functional_ids: Tensor

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__(config)
        self.functional = nn.Embedding(config.vocab_size, config.hidden_size)
        self.primitive = nn.Embedding(config.vocab_size, config.hidden_size)
        self.position_bias = PositionBias(config, tilt=config.position_tilt)
        self.layers = module_list(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.norm = make_norm(config, affine=False)

        if config.pretrained_words:
            self.pretrained = PretrainedWords(config.pretrained_words)
            self.read_pretrained = nn.Linear(self.pretrained.width, config.hidden_size, bias=False)

        classes = [*config.word_classes, *config.slots]
        shared = {word: words[0] for words in classes for word in words}
        rows = [shared.get(word, word) for word in range(config.vocab_size)]
        self.register_buffer("functional_ids", torch.tensor(rows))

    @property
    def words(self) -> nn.Embedding:
        return self.functional

    def encode(self, encoded: Encoded, trace: Trace) -> None:
        input_ids = encoded.ids
        noise = self.config.embedding_noise, self.training, self.config.clean_every
        roles = self.functional_ids[input_ids]
        f = self.functional(roles)
        if self.training and self.config.word_dropout:  # a rare word's f is as good as blank
            f = f * torch.rand_like(f[..., :1]).ge_(self.config.word_dropout)
        if self.config.pretrained_words:
            f = f + self._pretrained(encoded)
        f = add_noise(f, *noise)
        p = add_noise(self.primitive(input_ids), *noise)
        encoded.vectors.update(f=f, p=p, roles=roles.masked_fill(~encoded.mask, -1))

        columns = torch.arange(input_ids.shape[1], device=input_ids.device)[None]
        bias = self.position_bias(columns, columns) + encoded.padding  # (B, H, S, S)

        hidden = dropout(f, self.config.dropout, self.training)
        for layer in self.layers:
            trace.add_hidden_state("encoder_hidden_states", hidden)
            hidden = layer(hidden, bias, trace)
        encoded.vectors["c"] = self.norm(hidden)
        trace.add_hidden_state("encoder_hidden_states", encoded.vectors["c"])

    def _pretrained(self, encoded: Encoded) -> Tensor:
        vectors = self.pretrained(encoded.words).to(self.read_pretrained.weight.dtype)
        vectors = dropout(F.normalize(vectors, dim=-1), PRETRAINED_DROPOUT, self.training)
        return F.pad(self.read_pretrained(vectors), (0, 0, 0, 1))  # nothing for the end token

    def term_sums(self, encoded: Encoded, labels: Tensor, rows: Tensor) -> dict[str, Tensor]:
        """The mean squares of f and p, summed over every token of every command."""
        f = mean_square(self.functional, self.functional_ids[encoded.ids])
        squares = (f + mean_square(self.primitive, encoded.ids)) * (encoded.mask & rows[:, None])
        return {"embedding_penalty": self.config.embedding_penalty * squares.sum()}
