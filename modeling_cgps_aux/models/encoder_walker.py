"""The encoder of the walker: sparse factored attention, choosing one cell of the grid."""

from torch import Tensor, nn
from torch.nn import functional as F

from .configuration_cgps import CGPSConfig
from .encoder import Encoded, Encoder
from .goal_scorers import SignedScorer, score_cells
from .grid_walking import cell_indices, start_poses, track
from .layers import Trace


class WalkerEncoder(Encoder):
    settings = ("hidden_size", "embedding_std", "sparsity")
    reads_grid = True
    term_names = ("goal_cell", "sparsity")

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__(config)
        sizes = config.factor_sizes[:-1]  # the walker is no attribute of a thing
        self.scorer = SignedScorer(config.vocab_size, sizes, config.hidden_size)

    @property
    def words(self) -> nn.Embedding:
        return self.scorer.words

    def encode(self, encoded: Encoded, trace: Trace) -> None:
        cells, is_word = encoded.vectors["cells"], encoded.ids != self.config.eos_token_id
        words = encoded.ids.masked_fill(~(encoded.mask & is_word), self.config.pad_token_id)
        logits = score_cells(self.scorer, words, self.config.pad_token_id, cells[..., :-1])
        encoded.vectors.update(goal_logits=logits, goal=logits.flatten(1).argmax(1))

    def teach(self, encoded: Encoded, labels: Tensor) -> None:
        encoded.vectors["goal"] = self._replay(encoded, labels)

    def term_sums(self, encoded: Encoded, labels: Tensor, rows: Tensor) -> dict[str, Tensor]:
        logits = encoded.vectors["goal_logits"].flatten(1).float()
        misses = F.cross_entropy(logits, self._replay(encoded, labels), reduction="none")
        density = self.scorer.correlations()[self.config.first_source_id :].abs().mean()
        return {
            "goal_cell": (misses * rows).sum(),
            "sparsity": self.config.sparsity * density * rows.sum(),
        }

    def _replay(self, encoded: Encoded, labels: Tensor) -> Tensor:
        """The cell on which the demonstration's walk ends."""
        cells = encoded.vectors["cells"]
        return cell_indices(track(start_poses(cells), labels, self.config.moves)[:, -1], cells)
