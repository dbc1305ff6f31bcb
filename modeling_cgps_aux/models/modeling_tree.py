"""The tree model: each word writes a template, whose holes other words fill."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import GenerationConfig, GenerationMixin, PreTrainedModel, initialization
from transformers.utils import ModelOutput

from .configuration_tree import TreeConfig
from .encoder_pretrained import PretrainedWords
from .processing import OpenVocabulary, pad
from .shared import IGNORE, CGPSGenerateOutput, initialize_as_torch, resolve_options
from .tree_counts import Counts
from .tree_network import TreeNetwork
from .tree_parsing import Parse, Parser
from .validation import InputError

if TYPE_CHECKING:
    # Never run, as pipelines are slow to import; the line makes Transformers save that file too.
    from .pipeline_cgps import CGPSPipeline  # noqa: F401

EMBEDDING_STD = 0.3


@dataclass
class TreeOutput(ModelOutput):
    """`logits` is (B, words, cores + 1): each word's templates, then its writing nothing."""

    loss: Tensor | None = None
    logits: Tensor | None = None
    loss_terms: dict[str, Tensor] | None = None


class TreeModel(PreTrainedModel, GenerationMixin):
    """A sequence-to-sequence model that searches for the best tree over a command's words."""

    config_class = TreeConfig
    base_model_prefix = "tree"
    network: TreeNetwork
    _auto_class = "AutoModel"  # so that save_pretrained copies this code beside the weights

    def __init__(self, config: TreeConfig) -> None:
        super().__init__(config)
        if not config.cores:
            raise InputError('A tree model needs templates. Train one with preset="tree".')
        self.vocabulary, self.counts = OpenVocabulary(config.vocabulary), Counts(config)
        pretrained = PretrainedWords(config.pretrained) if config.pretrained else None
        self.network = TreeNetwork(config, self.counts, pretrained)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        network = self.network
        if module in (network.core_head, network.wrapper_head, network.role_head, network.offsets):
            for parameter in module.parameters():  # so that it starts from the counts
                initialization.zeros_(parameter)
        elif isinstance(module, nn.Embedding):
            initialization.normal_(module.weight, std=EMBEDDING_STD)
        elif not initialize_as_torch(module):
            super()._init_weights(module)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.network.words

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        aux_labels: Any = None,
        return_dict: bool | None = None,
    ) -> TreeOutput | tuple:
        """Score each word's templates.

        Args:
            input_ids, attention_mask: The commands, (B, S), padded on either side.
            labels: Their trees, (B, 4 x words), from `encode_examples` and padded with -100.
            aux_labels: Not read, as a tree holds its streams.
        """
        network = self.network
        read = network(self._commands(input_ids, attention_mask))
        logits, terms = network.core_log_probs(read), None
        if labels is not None:
            if labels.shape[1] != 4 * read.mask.shape[1]:
                raise InputError(
                    "A tree model's labels are trees: make them with "
                    "encode_examples(rows, tokenizer, model.config)."
                )
            cores, wrappers, parents, holes = labels.unflatten(1, (-1, 4)).unbind(-1)
            own = cores.clamp(0, len(self.counts.cores) - 1)
            parents, is_child = parents.clamp(min=0), holes != IGNORE
            positions = torch.arange(holes.shape[1], device=labels.device).expand_as(holes)
            choices = {
                "core": (logits, cores),
                "wrapper": (network.wrapper_log_probs(read, own[..., None])[:, :, 0], wrappers),
                "hole": (network.hole_log_probs(read), holes),
                "link": (
                    network.filler_log_probs(
                        read, parents, own.gather(1, parents), holes.clamp(min=0)
                    ),
                    positions.masked_fill(~is_child, IGNORE),
                ),
            }
            terms = {
                name: F.nll_loss(log_probs.flatten(0, 1), gold.flatten(), reduction="sum")
                / len(labels)
                for name, (log_probs, gold) in choices.items()
            }
        loss = torch.stack(list(terms.values())).sum() if terms else None
        output = TreeOutput(loss=loss, logits=logits, loss_terms=terms)
        return output.to_tuple() if return_dict is False else output

    @torch.no_grad()
    def parse(
        self, commands: Sequence[Sequence[str]], limit: int, beams: int = 1
    ) -> list[list[Parse]]:
        """The best trees of each command, given as words. `limit` bounds an output's tokens."""
        return Parser(self.network, limit, beams).parse(commands)

    def generate(
        self,
        input_ids: Tensor | None = None,
        generation_config: GenerationConfig | None = None,
        attention_mask: Tensor | None = None,
        **kwargs: Any,
    ) -> CGPSGenerateOutput | Tensor:
        """Write out the best tree, or with `num_return_sequences` the best few that differ.

        Where no tree is found the output is empty. `aux_sequences` says which `word` wrote each
        token, at what `place` of its template, and at what `depth`.
        """
        if (input_ids := kwargs.pop("inputs", input_ids)) is None:
            raise InputError("generate needs input_ids.")
        given = {"num_beams": kwargs.get("num_return_sequences")} | kwargs
        options = resolve_options(self.config, self.generation_config, generation_config, given)
        by_token = options.is_watched or options.min_new_tokens or options.length_penalty
        if by_token or options.warpers is not None:
            raise InputError(
                "A tree model finds a whole tree at once, so it takes no do_sample, "
                "min_new_tokens, length_penalty, output_scores, logits_processor, "
                "prefix_allowed_tokens_fn, bad_words_ids, stopping_criteria or streamer."
            )
        keep, limit = options.num_return_sequences, options.max_new_tokens
        found = self.parse(self._commands(input_ids, attention_mask), limit, options.num_beams)
        no_more = [Parse(warnings=["No further tree fits this command."])] * keep
        parses = [parse for best in found for parse in (best + no_more)[:keep]]

        rows = [self._frames(parse)[: 1 + limit] for parse in parses]
        blanks = (self.config.pad_token_id, IGNORE, IGNORE, IGNORE)
        columns = zip(*(zip(*row, strict=True) for row in rows), strict=True)
        sequences, *aux = (
            pad(*both).to(input_ids.device) for both in zip(columns, blanks, strict=True)
        )
        if not options.return_dict:
            return sequences
        return CGPSGenerateOutput(
            sequences=sequences,
            aux_sequences={
                stream["name"]: ids
                for stream, ids in zip(self.config.aux_streams, aux, strict=True)
            },
            sequences_scores=torch.tensor([parse.score for parse in parses]),
            truncated=~(sequences == self.config.eos_token_id).any(1),
            confidence=torch.tensor([parse.confidence for parse in parses]),
            warnings=tuple(tuple(parse.warnings) for parse in parses),
        )

    def _commands(self, input_ids: Tensor, attention_mask: Tensor | None) -> list[list[str]]:
        ids = input_ids if attention_mask is None else input_ids * attention_mask
        if not all(commands := [self.vocabulary.words(row) for row in ids.tolist()]):
            raise InputError("A command is empty.")
        return commands

    def _frames(self, parse: Parse) -> list[tuple[int, ...]]:
        """Each id of the output with its streams, from the start token to the end token."""
        spell, none = self.vocabulary.spell, (IGNORE,) * 3
        frames = [(piece, *streams) for token, *streams in parse.written for piece in spell(token)]
        return [(self.config.pad_token_id, *none), *frames, (self.config.eos_token_id, *none)]
