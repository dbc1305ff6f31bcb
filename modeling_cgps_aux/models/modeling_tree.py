"""The tree model: each word writes a template, whose holes other words fill.

Its network sees a few words on either side, and so cannot memorise depth. It only corrects what
the counts of `tree_templates` say of each word, and `tree_search` finds the tree.

Axes: B commands, N words, D width, C cores, W wrappers, K readings of a word.
"""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import GenerationConfig

from .checks import CommandError
from .configuration_tree import TreeConfig
from .encoder_pretrained import PretrainedWords
from .processing import OpenVocabulary
from .shared import (
    IGNORE,
    NEVER,
    CGPSGenerateOutput,
    SearchingModel,
    TermsOutput,
    dropout,
    module_list,
    pad,
    verdict_fields,
)
from .tree_search import MAX_GAIN, READINGS, Beliefs, Commands, Parse, Tally, TreeSearch
from .tree_templates import PADDING, TreeCounts, WordFeatures
from .validation import InputError

if TYPE_CHECKING:
    # Never run, as pipelines are slow to import; the line makes Transformers save that file too.
    from .pipeline_cgps import CGPSPipeline  # noqa: F401

RARE = 20  # a word with so many uses trains as unseen half as often as the rarest
LIKE_CORE = 2.0  # counts that a word's wrappers borrow from those of its core
NEAR = 5  # a link's offsets are told apart up to this size
DOUBT = 0.02  # the network is never surer than this: the counts keep so much of a say
# A word's labels. The core is last, as it is never -100 and so is not trimmed off as padding.
LABELS = ("parent", "hole", "wrapper", "core")


class TreeNetwork(nn.Module):
    core_wrappers: Tensor
    unseen: Tensor
    usual_holes: Tensor

    def __init__(self, config: TreeConfig, counts: TreeCounts) -> None:
        super().__init__()
        self.config, self.counts, width = config, counts, config.hidden_size
        cores, holes = len(counts.cores) + 1, counts.hole_count + 1  # with nothing, and the root
        self.words = nn.Embedding(len(counts.numbers) + 1, width)
        self.shapes = nn.Embedding(PADDING + 1, width)
        self.classes = nn.Embedding(cores, width)
        self.pretrained = PretrainedWords(config.pretrained) if config.pretrained else None
        self.project = nn.Linear(self.pretrained.width, width) if self.pretrained else None
        layers = range(config.encoder_layers)
        self.convolutions = module_list(nn.Linear(3 * width, width) for _ in layers)
        self.norms = module_list(nn.LayerNorm(width) for _ in layers)
        self.norm = nn.LayerNorm(width)

        self.core_head = nn.Linear(width, cores)
        self.wrapper_head = nn.Linear(width, len(counts.wrappers))
        self.cores, self.holes = nn.Embedding(cores, width), nn.Embedding(holes, width)
        self.parent, self.query, self.key = (nn.Linear(width, width) for _ in range(3))
        self.offsets = nn.Embedding(holes + 1, 2 * NEAR + 1)  # the last row is for all holes
        self.role_head = nn.Linear(width, holes)
        for name in ("usual_holes", "core_wrappers", "unseen"):
            self.register_buffer(name, torch.tensor(getattr(counts, name)))
        self.tally = nn.ParameterDict()  # it is fitted in one step, and only stored here
        if config.cues:
            inputs = len(config.cues) + (self.pretrained.width if self.pretrained else 0)
            for name, rows in (("weights", inputs), ("whitening", len(config.counted) + 1)):
                self.tally.register_buffer(name, torch.zeros(rows, len(config.counted) + 1))

    def read(self, commands: Commands) -> tuple[WordFeatures, Tensor]:
        """The inputs of `forward`. The pretrained vectors have no width if there is no encoder."""
        arrays, device = self.counts.features(commands), self.unseen.device
        words = WordFeatures(*(torch.from_numpy(array).to(device) for array in arrays))
        vectors = self.pretrained(commands) if self.pretrained else words.cores[..., :0]
        if not self.training:
            return words, vectors
        chance = self.config.word_dropout * RARE / (RARE + words.uses)
        hide = (torch.rand(chance.shape, device=device) < chance) & (words.shape != PADDING)
        cores = torch.where(hide[..., None], self.unseen[words.shape * hide].float(), words.cores)
        number, wrappers = words.number * ~hide, words.wrappers * ~hide[..., None]
        return words._replace(number=number, cores=cores, wrappers=wrappers), vectors

    def forward(self, words: WordFeatures, vectors: Tensor) -> Tensor:
        """(B, N, D). A word's class is the mix of the cores that it writes."""
        classes = words.cores.to(self.classes.weight) @ self.classes.weight
        hidden = self.words(words.number) + self.shapes(words.shape) + classes
        if self.project is not None:
            hidden = hidden + self.project(self._drop(vectors.to(hidden)))
        hidden, is_word = self._drop(hidden), words.shape[..., None] != PADDING
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            padded = F.pad(norm(hidden) * is_word, (0, 0, 1, 1))
            window = torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], dim=-1)
            hidden = hidden + self._drop(convolution(window).relu())
        return self.norm(hidden)

    def core_log_probs(self, hidden: Tensor, words: WordFeatures) -> Tensor:
        """(B, N, C + 1)."""
        return _corrected(words.cores, self.core_head(hidden))

    def wrapper_log_probs(self, hidden: Tensor, words: WordFeatures, cores: Tensor) -> Tensor:
        """For some cores of each word: (B, N, K) -> (B, N, K, W)."""
        logits = self.wrapper_head((hidden[:, :, None] + self.cores(cores)).relu())
        return _corrected(self._wrapper_chances(words, cores), logits)

    def hole_log_probs(self, hidden: Tensor) -> Tensor:
        """Which hole each word fills, by its own surroundings: (B, N, all holes + 1)."""
        return _corrected(self.usual_holes, self.role_head(hidden))

    def filler_log_probs(
        self, hidden: Tensor, words: WordFeatures, parents: Tensor, cores: Tensor, holes: Tensor
    ) -> Tensor:
        """Which word fills each of some holes, (B, N, N), given their words and cores, (B, N).

        Only training asks this, so that the encoder learns how words belong together. The search
        gains nothing by the answer. The root's hole is the last, and has no word.
        """
        has_word = (holes < self.counts.hole_count)[..., None]
        parent = self.parent(hidden).take_along_dim(parents[..., None], dim=1) * has_word
        query = self.query((parent + self.cores(cores) * has_word + self.holes(holes)).relu())
        logits = (query @ self.key(hidden).mT).float() * query.shape[-1] ** -0.5
        offsets = torch.arange(hidden.shape[1], device=parents.device) - parents[..., None]
        bias = self.offsets(holes) + self.offsets.weight[-1]
        logits = logits + bias.gather(-1, offsets.clamp(-NEAR, NEAR) + NEAR) * has_word
        ruled_out = (words.shape == PADDING)[:, None] | ((offsets == 0) & has_word)
        return logits.masked_fill(ruled_out, NEVER).log_softmax(-1)

    def beliefs(self, words: WordFeatures, vectors: Tensor) -> tuple[Tensor, ...]:
        """The fields of `Beliefs`: each word's best readings, by the network and the counts."""

        def score(log_probs: Tensor, chances: Tensor) -> Tensor:
            doubted = ((1 - DOUBT) * log_probs.exp() + DOUBT * chances).log()
            return torch.lerp(chances.log(), doubted, self.config.network_share)

        hidden, count = self(words, vectors), len(self.counts.wrappers)
        of_cores = score(core_log_probs := self.core_log_probs(hidden, words), words.cores)
        best, cores = of_cores[..., :-1].topk(min(READINGS, len(self.counts.cores)))
        wrapper_log_probs = self.wrapper_log_probs(hidden, words, cores)
        both = best[..., None] + score(wrapper_log_probs, self._wrapper_chances(words, cores))
        best, index = both.flatten(2).topk(min(READINGS, cores.shape[-1] * count))
        cores, skips = cores.gather(-1, index // count), core_log_probs[..., -1:]
        of_wrappers = wrapper_log_probs.flatten(2).gather(-1, index)
        return (
            cores,
            index % count,
            best - self.config.skip_cost * of_cores[..., -1:].clamp(min=-MAX_GAIN),
            core_log_probs.gather(-1, cores) + of_wrappers - skips,
            self.hole_log_probs(hidden).exp() / self.usual_holes.float(),
            (skips[..., 0] * (words.shape != PADDING)).sum(1),
            F.normalize(vectors.float(), dim=-1).sum(1),
        )

    def _wrapper_chances(self, words: WordFeatures, cores: Tensor) -> Tensor:
        counts = words.wrappers[:, :, None] + LIKE_CORE * self.core_wrappers[cores].float()
        return counts / counts.sum(-1, keepdim=True)

    def _drop(self, hidden: Tensor) -> Tensor:
        return dropout(hidden, self.config.dropout, self.training)


def _corrected(chances: Tensor, logits: Tensor) -> Tensor:
    return (logits.float() + chances.float().log()).log_softmax(-1)


class TreeModel(SearchingModel):
    """A sequence-to-sequence model that searches for the best tree over a command's words."""

    config_class = TreeConfig
    base_model_prefix = "tree"
    network: TreeNetwork

    def __init__(self, config: TreeConfig) -> None:
        super().__init__(config)
        if not config.cores:
            raise InputError('A tree model needs templates. Train one with preset="tree".')
        self.vocabulary, self.counts = OpenVocabulary(config.vocabulary), TreeCounts(config)
        self.network = TreeNetwork(config, self.counts)
        self.post_init()

    def _starting_at_zero(self) -> tuple[nn.Module, ...]:
        network = self.network  # so that it starts from the counts
        return network.core_head, network.wrapper_head, network.role_head, network.offsets

    def get_input_embeddings(self) -> nn.Embedding:
        return self.network.words

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        aux_labels: Any = None,
        return_dict: bool | None = None,
    ) -> TermsOutput | tuple:
        """Score each word's templates, and then its writing nothing: logits (B, N, C + 1).

        Args:
            input_ids, attention_mask: The commands, (B, S), padded on either side.
            labels: Their trees, (B, 4 x words), from `encode_examples` and padded with -100.
            aux_labels: Not read, as a tree holds its streams.
        """
        network = self.network
        words, vectors = network.read(self._commands(input_ids, attention_mask))
        hidden = network(words, vectors)
        logits, terms = network.core_log_probs(hidden, words), None
        if labels is not None:
            if labels.shape[1] != len(LABELS) * hidden.shape[1]:
                raise InputError(
                    "A tree model's labels are trees: make them with "
                    "encode_examples(rows, tokenizer, model.config)."
                )
            parents, holes, wrappers, cores = labels.unflatten(1, (-1, len(LABELS))).unbind(-1)
            own, parents = cores.clamp(0, len(self.counts.cores) - 1), parents.clamp(min=0)
            positions = torch.arange(holes.shape[1], device=labels.device).expand_as(holes)
            asked = parents, own.gather(1, parents), holes.clamp(min=0)
            fillers = network.filler_log_probs(hidden, words, *asked)
            choices = {
                "core": (logits, cores),
                "wrapper": (network.wrapper_log_probs(hidden, words, own[..., None]), wrappers),
                "hole": (network.hole_log_probs(hidden), holes),
                "link": (fillers, positions.masked_fill(holes == IGNORE, IGNORE)),
            }
            terms = {
                name: F.nll_loss(guess.flatten(0, -2), gold.flatten(), reduction="sum") / len(gold)
                for name, (guess, gold) in choices.items()
            }
        return TermsOutput.of(logits, terms, return_dict)

    @torch.no_grad()
    def parse(self, commands: Commands, limit: int, wanted: int = 1) -> list[list[Parse]]:
        """The `wanted` best trees of each command, given as words. `limit` bounds their tokens."""
        stored = [buffer.float().cpu().numpy() for buffer in self.network.tally.buffers()]
        tally = Tally(self.counts, *stored) if stored else None
        return TreeSearch(self.counts, tally, limit, wanted).parse(
            commands, self._beliefs(commands)
        )

    @torch.no_grad()
    def fit_tally(self, commands: Commands, outputs: Commands) -> None:
        vectors = self._beliefs(commands).vectors
        fitted = Tally.fit(self.counts, commands, vectors, outputs)
        for name, buffer in self.network.tally.named_buffers():
            buffer.copy_(torch.from_numpy(getattr(fitted, name)))

    def generate(
        self,
        input_ids: Tensor | None = None,
        generation_config: GenerationConfig | None = None,
        attention_mask: Tensor | None = None,
        **kwargs: Any,
    ) -> CGPSGenerateOutput | Tensor:
        """Write out the best tree, or with `num_return_sequences` the best few that differ.

        A command with no tree raises an error. With `return_dict_in_generate` its row is empty
        instead, scores -inf, and has the reason in `warnings`. `aux_sequences` says which `word`
        wrote each token, at what `place` of its template, and at what `depth`.
        """
        if (input_ids := kwargs.pop("inputs", input_ids)) is None:
            raise InputError("generate needs input_ids.")
        given = {"num_beams": kwargs.get("num_return_sequences")} | kwargs
        options = self._search_options(generation_config, given)
        keep, limit = options.num_return_sequences, options.max_new_tokens
        found = self.parse(self._commands(input_ids, attention_mask), limit, options.num_beams)
        for row, (best, *_) in enumerate(found):
            if best.tree is None and not options.return_dict:
                raise CommandError(row, best.failure)
        no_more = [Parse(failure="No further tree fits this command.")] * keep
        parses = [parse for best in found for parse in (best + no_more)[:keep]]

        rows = [parse.steps(self.vocabulary)[: 1 + limit] for parse in parses]
        blanks = (self.config.pad_token_id, IGNORE, IGNORE, IGNORE)
        columns = zip(*(zip(*row, strict=True) for row in rows), strict=True)
        sequences, *aux = (pad(*both).to(input_ids) for both in zip(columns, blanks, strict=True))
        if not options.return_dict:
            return sequences
        verdicts = [parse.verdict(self.config.calibration) for parse in parses]
        names = [stream["name"] for stream in self.config.aux_streams]
        return CGPSGenerateOutput(
            sequences=sequences,
            aux_sequences=dict(zip(names, aux, strict=True)),
            sequences_scores=torch.tensor([parse.score for parse in parses]),
            truncated=~(sequences == self.config.eos_token_id).any(1),
            **verdict_fields(verdicts, input_ids.device),
        )

    def _beliefs(self, commands: Commands) -> Beliefs:
        tensors = self.network.beliefs(*self.network.read(commands))
        return Beliefs(*(tensor.cpu().numpy() for tensor in tensors))

    def _commands(self, input_ids: Tensor, attention_mask: Tensor | None) -> list[list[str]]:
        ids = input_ids if attention_mask is None else input_ids * attention_mask
        if not all(commands := [self.vocabulary.words(row) for row in ids.tolist()]):
            raise CommandError(commands.index([]), "The command is empty.")
        return commands
