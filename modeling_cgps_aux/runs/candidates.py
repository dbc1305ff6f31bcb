"""A trained attempt that a run may keep, and choosing among them on the validation set."""

from dataclasses import dataclass, replace
from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase, TrainerState
from transformers.trainer import TRAINER_STATE_NAME

from ..checkpoints.loading import load_checkpoint
from ..checkpoints.remote_code import add_code
from ..data.text import read_json
from ..data.writing import staged, write_json
from ..training.checkpoints import STAGING, saving_in

SCORES_NAME = "all_results.json"
VALIDATION, FIRST_VALIDATION = "eval_exact_match", "eval_first_attempt_exact_match"


@dataclass(frozen=True)
class Candidate:
    model: PreTrainedModel
    state: TrainerState
    scores: dict[str, float]

    @classmethod
    def load(cls, path: Path, device: str) -> "Candidate":
        model, _ = load_checkpoint(path, device)
        state = TrainerState.load_from_json(str(path / TRAINER_STATE_NAME))
        return cls(model, state, read_json(path / SCORES_NAME))

    def save(self, path: Path, tokenizer: PreTrainedTokenizerBase, scores: bool = False) -> None:
        with saving_in(path):
            path.mkdir(exist_ok=True)
            with staged(path / STAGING, last=SCORES_NAME) as staging:
                self.model.save_pretrained(staging)
                tokenizer.save_pretrained(staging)
                self.state.save_to_json(str(staging / TRAINER_STATE_NAME))
                add_code(staging)
                if scores:
                    write_json(staging / SCORES_NAME, self.scores)

    def or_better(self, earlier: "Candidate | None") -> "Candidate":
        """The better of the two on the validation set, and then on the training pairs."""
        first = earlier.scores[FIRST_VALIDATION] if earlier else self.scores[VALIDATION]
        best = max(earlier or self, self, key=_rank)
        return replace(best, scores=best.scores | {FIRST_VALIDATION: first})


def _rank(candidate: Candidate) -> tuple[float, float]:
    return candidate.scores[VALIDATION], candidate.scores["train_exact_match"]
