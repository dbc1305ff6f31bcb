"""The anchor model: each node of a program picks a word of the request, and reads its label there.

That is CGPS's split of where to look from what is there, and the chosen words are its auxiliary
stream. Its ids are the bytes of a text, so that any name is read and written exactly.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import GenerationConfig

from .anchor_answers import BEAMS, Answer, Rows, ValueLists, find_answers, spelled, verdict_on
from .anchor_grammar import Grammar
from .anchor_inputs import Phrase, Reader
from .anchor_loss import Case, tree_loss
from .anchor_network import AnchorNetwork, Words
from .anchor_search import Context, Weights
from .anchor_values import Request
from .checks import CommandError
from .configuration_anchor import AnchorConfig
from .processing import bytes_text
from .shared import (
    IGNORE,
    CGPSGenerateOutput,
    SearchingModel,
    TermsOutput,
    pad,
    verdict_fields,
)
from .validation import InputError

if TYPE_CHECKING:
    # Never run, as pipelines are slow to import; the line makes Transformers save that file too.
    from .pipeline_cgps import CGPSPipeline  # noqa: F401

READ_AT_ONCE = 32  # requests; the search then takes them one by one


class _Scorer:
    """The network, as the search asks it about one request."""

    def __init__(self, network: AnchorNetwork, words: Words) -> None:
        self.network, self.words, self.grammar = network, words, network.grammar
        self.used, self.tags = (_array(part[0]) for part in network.marks(words))

    def steps(self, contexts: Sequence[Context]) -> list[np.ndarray]:
        allowed = self.grammar.allowed_children[[context.parent for context in contexts]]
        inputs = self._tensors([0] * len(contexts), contexts, allowed)
        return list(map(_array, self.network.steps(self.words, *inputs)))

    def values(self, context: Context, slot: int) -> list[np.ndarray]:
        inputs = self._tensors([0], [context], [slot], self.grammar.allowed_values[[slot]])
        return [_array(part[0]) for part in self.network.values(self.words, *inputs)]

    def _tensors(self, *values: Any) -> list[Tensor]:
        return [torch.as_tensor(value, device=self.words.mask.device) for value in values]


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().double().numpy()


class AnchorModel(SearchingModel):
    """A sequence-to-sequence model that searches for the best program of a request."""

    config_class = AnchorConfig
    base_model_prefix = "anchor"
    network: AnchorNetwork

    def __init__(self, config: AnchorConfig) -> None:
        super().__init__(config)
        if not config.grammar:
            raise InputError('An anchor model needs a grammar. Train one with preset="anchor".')
        self.grammar = Grammar(config.grammar)
        self.network = AnchorNetwork(config, self.grammar)
        self.value_list = ValueLists(self.grammar, config.value_list)
        self.post_init()

    def _starting_at_zero(self) -> tuple[nn.Module, ...]:
        network = self.network  # so that no word is preferred at the start
        return network.step_links, network.value_links, network.listed

    def get_input_embeddings(self) -> nn.Embedding:
        return self.network.fixed

    @cached_property
    def reader(self) -> Reader:
        pretrained = self.network.pretrained
        return Reader(self.grammar, pretrained.tokenizer if pretrained else None)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        aux_labels: Any = None,
        return_dict: bool | None = None,
    ) -> TermsOutput | tuple:
        """`logits` is (B, 1 + words): whether each word is used, after one for the request.

        Args:
            input_ids, attention_mask: The requests, (B, S), padded on either side.
            labels: Their programs, (B, T), from the same tokenizer and padded with -100.
            aux_labels: Not read, as the words are summed out.
        """
        requests = self._requests(input_ids, attention_mask)
        phrases = [self.reader.phrases(request, self.value_list()) for request in requests]
        words, terms = self._read(requests, phrases), None
        if labels is not None:
            trees = [self.grammar.read(bytes_text(row)) for row in labels.tolist()]
            for tree in trees:
                if fault := self.grammar.fault(tree):
                    raise InputError(f"The model cannot write one of the labels: {fault}")
            sums = tree_loss(self.network, words, list(map(Case, requests, phrases, trees)))
            terms = {name: total / len(trees) for name, total in sums.items()}
        logits = self.network.used(words.vectors)[..., 0]
        return TermsOutput.of(logits, terms, return_dict)

    @torch.no_grad()
    def answers(
        self, requests: Sequence[Request], beams: int = BEAMS, values: Rows = ()
    ) -> list[list[Answer]]:
        """Each request's programs, best first."""
        listed, found = self.value_list(values), []
        weights = Weights.of(self.config)
        for start in range(0, len(requests), READ_AT_ONCE):
            batch = requests[start : start + READ_AT_ONCE]
            phrases = [self.reader.phrases(request, listed) for request in batch]
            words = self._read(batch, phrases)
            for row, (request, own) in enumerate(zip(batch, phrases, strict=True)):
                scorer = _Scorer(self.network, words.row(row, len(request) + 1))
                options = (weights, beams, self.config.unordered)
                found.append(find_answers(self.grammar, scorer, request, own, *options))
        return found

    def generate(
        self,
        input_ids: Tensor | None = None,
        generation_config: GenerationConfig | None = None,
        attention_mask: Tensor | None = None,
        values: Rows = (),
        **kwargs: Any,
    ) -> CGPSGenerateOutput | Tensor:
        """Write out the best program, or with `num_return_sequences` the best few that differ.

        `values` are rows of slot, phrase and value. `aux_sequences["word"]` has the word of the
        request at which each byte's node stands, from 1, or 0 for the whole request. Where there
        are too few programs, the rest are empty and score -inf.
        """
        if (input_ids := kwargs.pop("inputs", input_ids)) is None:
            raise InputError("generate needs input_ids.")
        given = {"num_beams": max(kwargs.get("num_return_sequences") or 1, BEAMS)} | kwargs
        options = self._search_options(generation_config, given)
        found = self.answers(self._requests(input_ids, attention_mask), options.num_beams, values)
        if not (all(found) or options.return_dict):
            raise CommandError(found.index([]), "No program that the model can write fits it.")
        keep = options.num_return_sequences
        answers = [answer for own in found for answer in [*own, *[None] * keep][:keep]]
        ids, words = zip(*(spelled(answer, self.grammar) for answer in answers), strict=True)
        width = min(max(map(len, ids)), 1 + options.max_new_tokens)
        sequences = pad(ids, self.config.pad_token_id)[:, :width].to(input_ids.device)
        if not options.return_dict:
            return sequences
        known = (self.value_list(values), self.config.request_shapes, self.config.calibration)
        verdicts = [verdict_on(answer, self.grammar, *known) for answer in answers]
        return CGPSGenerateOutput(
            sequences=sequences,
            aux_sequences={"word": pad(words, IGNORE)[:, :width].to(input_ids.device)},
            sequences_scores=torch.tensor([a.log_probability if a else -np.inf for a in answers]),
            truncated=~(sequences == self.config.eos_token_id).any(1),
            **verdict_fields(verdicts, input_ids.device),
        )

    def _requests(self, input_ids: Tensor, attention_mask: Tensor | None) -> list[Request]:
        ids, requests = input_ids if attention_mask is None else input_ids * attention_mask, []
        for row, own in enumerate(ids.tolist()):
            try:
                requests.append(self.reader.request(bytes_text(own)))
            except InputError as error:
                raise CommandError(row, str(error)) from None
        return requests

    def _read(self, requests: Sequence[Request], phrases: Sequence[Sequence[Phrase]]) -> Words:
        rows = list(map(self.reader.inputs, requests, phrases))
        pieces, pooling, *others = (
            _stacked(part).to(self.device) for part in zip(*rows, strict=True)
        )
        if self.training:
            is_hidden = torch.rand(pieces.shape, device=self.device) < self.config.word_dropout
            pieces = pieces.masked_fill(is_hidden & pooling[:, 1:].any(1), self.reader.hidden_id)
        lengths = torch.tensor([len(request) + 1 for request in requests], device=self.device)
        return self.network(pieces, *(part.to(self.dtype) for part in (pooling, *others)), lengths)


def _stacked(arrays: Sequence[np.ndarray]) -> Tensor:
    """Padded with zeros along every axis."""
    shape = np.max([array.shape for array in arrays], axis=0)
    stacked = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(stacked)
