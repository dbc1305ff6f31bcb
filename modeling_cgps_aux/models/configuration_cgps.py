"""Settings of a CGPS model."""

import re
from dataclasses import field
from typing import Any

from .shared import ACTION, POINTER, BaseConfig, Value, stream_values
from .validation import InputError, setting, unknown

STEP_PENALTIES = ("state_penalty", "action_penalty")  # each is a mean over the steps of targets
ENCODER_VECTORS = ("f", "p", "c")  # functional, primitive, contextual


class CGPSConfig(BaseConfig):
    """Configuration of a `CGPSModel`.

    Commands and targets share one id space: special tokens, words of targets only, words of both,
    words of commands only. So targets use the ids below `target_vocab_size`, and commands those
    from `first_source_id` on.

    The ids in each list of `word_classes` share one functional embedding. `token_classes`, if
    given, has their output tokens: in the chain decoder, no other word can choose among those.
    For the pointer decoder, `lexicon` has pairs of a word's id and its token's, and
    `position_tokens` the id of the token for each position in a command. If it copies
    unseen words, `vocabulary` has the tokenizer's pieces, `slots` the ids that stand for them,
    by their shape, `slot_rates` how often training hides each known word behind one, and
    `slot_places` the words that a name or a number may follow.
    `pretrained_words` describes any pretrained encoder that also reads the words.

    A model that reads a grid has `factors`, as a `GoalConfig` does, of which the last is the
    walker. `moves` has the ids of the tokens on which it steps forward, turns left and turns right.
    `quoted_tokens`, if given, has the token that each value of the outermost stream spells.
    """

    model_type = "cgps"
    model_code = "modeling_cgps.CGPSModel"

    vocab_size: int = 32
    target_vocab_size: int | None = None
    first_source_id: int = 3
    aux_streams: list[dict[str, Any]] = field(default_factory=list)
    word_classes: list[list[int]] = field(default_factory=list)
    token_classes: list[list[int]] = field(default_factory=list)
    lexicon: list[list[int]] = field(default_factory=list)
    position_tokens: list[int] = field(default_factory=list)
    vocabulary: list[str] = field(default_factory=list)
    slots: list[list[int]] = field(default_factory=list)
    slot_rates: dict[str, float] = field(default_factory=dict)
    slot_places: dict[str, list[str]] = field(default_factory=dict)
    pretrained_words: dict[str, Any] = field(default_factory=dict)
    factors: list[dict[str, Any]] = field(default_factory=list)
    moves: list[int] = field(default_factory=list)
    quoted_tokens: list[int] = field(default_factory=list)
    command_shapes: dict[str, Any] = field(default_factory=dict)  # see checks.py

    decoder_type: str = setting(
        "transformer", "transformer (the paper's), chain or pointer; with a grid, walker or lstm."
    )
    hidden_size: int = setting(64, "Width of embeddings and hidden states.", least=1)
    intermediate_size: int = setting(128, "Width of the feed-forward blocks.", least=1)
    num_attention_heads: int = setting(2, "Attention heads in each attention.", least=1)
    encoder_layers: int = setting(2, "Layers of the encoder.", least=1)
    decoder_layers: int = setting(
        2, "Layers of the decoder, or of each head of the walker.", least=1
    )
    dropout: float = setting(0.0, "Dropout rate.", least=0, below=1)
    block_style: str = setting(
        "torch", "torch: LayerNorm and biases. t5: RMSNorm and no biases.", choices=("torch", "t5")
    )
    position_buckets: int = setting(
        32, "Relative position buckets; 3 is before, same and after.", least=3
    )
    position_tilt: float = setting(0.0, "The encoder's starting bias for earlier over later words.")
    position_decay: float = setting(
        0.0,
        "A fixed fall in attention with each step of distance, halved from head to head.",
        least=0,
    )
    cross_position_bias: bool = setting(False, "Add position biases to attention over the command.")
    heads: dict[str, dict[str, str]] = setting(
        {}, 'Attention inputs by stream, as in {"seq1": {"query": "L1-Out", "key": "c"}}.'
    )
    tie_aux_embeddings: bool = setting(False, "Use a stream's embeddings as its output layer.")
    scale_logits: bool = setting(False, "Scale each head's output by hidden_size ** -0.5.")
    embedding_std: float = setting(1.0, "Deviation of the embeddings at the start.", least=0)
    embedding_noise: float = setting(
        1.0, "Deviation of the training noise on word embeddings.", least=0
    )
    word_dropout: float = setting(
        0.0, "The share of words that train with a blank f.", least=0, below=1
    )
    clean_every: int = setting(
        0, "Every Nth row of a batch goes without that noise; 0 for none.", least=0
    )
    embedding_penalty: float = setting(0.01, "Coefficient of the L2 penalty on f and p.", least=0)
    action_penalty: float = setting(
        0.0, "Coefficient of the L2 penalty on the embedding of the previous action.", least=0
    )
    state_noise: float = setting(
        1.0, "Deviation of the training noise on a chain head's state.", least=0
    )
    state_penalty: float = setting(
        0.01, "Coefficient of the L2 penalty on a chain head's state.", least=0
    )
    sparsity: float = setting(
        0.0, "Coefficient of the L1 penalty on word-attribute correlations.", least=0
    )
    reads: dict[str, list[str]] = setting(
        {}, 'Inputs of each head of the walker, as in {"turn": ["words", "offset"]}; [] for all.'
    )
    sight: int = setting(5, "How many cells ahead and behind the walker sees.", least=1)
    own_frame: bool = setting(True, "The walker sees its goal from its own heading.")
    hold_segments: bool = setting(True, "The walker's outer streams change only between segments.")

    def __post_init__(self, **kwargs: Any) -> None:
        if self.target_vocab_size is None:
            self.target_vocab_size = self.vocab_size
        super().__post_init__(**kwargs)
        if self.hidden_size % self.num_attention_heads:
            raise InputError(
                f"hidden_size ({self.hidden_size}) must be a multiple of "
                f"num_attention_heads ({self.num_attention_heads})."
            )
        self._check_streams()

    @property
    def stream_sizes(self) -> dict[str, int]:
        """How many values each stream has, the actions first."""
        sizes = {stream["name"]: stream["size"] for stream in self.aux_streams}
        return {ACTION: self.target_vocab_size or self.vocab_size, **sizes}

    @property
    def stream_values(self) -> dict[str, list[Value]]:
        """What each id of each auxiliary stream stands for."""
        return {stream["name"]: stream_values(stream) for stream in self.aux_streams}

    @property
    def pointer_streams(self) -> list[str]:
        return [stream["name"] for stream in self.aux_streams if stream.get("kind") == POINTER]

    @property
    def factor_sizes(self) -> list[int]:
        return [len(factor["values"]) for factor in self.factors]

    def head_inputs(self, stream: str) -> dict[str, str]:
        """A head's query, key and value: the paper's equations 2 and 3 unless `heads` differs."""
        if stream == ACTION:
            default = {"query": f"L{self.decoder_layers}-Out", "key": "c", "value": "p"}
        else:
            default = {"query": "L1-Int", "key": "f", "value": "c"}
        return default | self.heads.get(stream, {})

    def _check_streams(self) -> None:
        taken = {ACTION, "embedding_penalty", *STEP_PENALTIES}
        for stream in self.aux_streams:
            name = stream["name"]
            if name in taken or not re.fullmatch(r"[\w-]+", name):
                raise InputError(
                    f"A stream cannot be named {name!r}: use letters, digits, _ and -, and none "
                    f"of {', '.join(sorted(taken))}."
                )
            taken.add(name)

        for name, names in self.reads.items():
            if not (isinstance(names, list) and all(isinstance(each, str) for each in names)):
                raise InputError(f"reads[{name!r}] must be a list of the head's inputs.")

        layers = range(1, self.decoder_layers + 1)
        valid = {
            "query": [f"L{layer}-{point}" for layer in layers for point in ("Int", "Out")],
            "key": ENCODER_VECTORS,
            "value": ENCODER_VECTORS,
        }
        for name, inputs in self.heads.items():
            if name not in self.stream_sizes:
                raise unknown("stream in heads", name, self.stream_sizes)
            if not isinstance(inputs, dict):
                raise InputError(f"heads[{name!r}] must map query, key and value to their inputs.")
            for role, choice in inputs.items():
                if role not in valid:
                    raise unknown("head input", role, valid)
                if choice not in valid[role]:
                    raise unknown(f"{role} for the {name} head", choice, valid[role])
