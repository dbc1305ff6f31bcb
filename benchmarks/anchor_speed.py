"""The anchor preset beside a fine-tuned T5-small, and how it grows.

T5-small takes a fifth of its steps, which is enough for outputs of the right length.
"""

import tempfile
from functools import partial
from pathlib import Path

from scaling import whole_command
from training_speed import plan_of
from tree_speed import compared, cpu_seconds

from modeling_cgps_aux.models.prediction import Predictor
from modeling_cgps_aux.runs.loading import load_checkpoint

SNIPS = {"task": "snips"}
T5 = {"model_name_or_path": "google-t5/t5-small", "preset": "pretrained", "aux": "none"}
T5 |= {"learning_rate": "1e-3", "max_steps": "60"}
T5_PARTS = 5  # it needs so many times those steps to fit: see requests_t5.yaml
REQUESTS, GROWTH = 50, 10


def anchor_rows(data_dir: str | None) -> list[list[str]]:
    place = {"data_dir": str(Path(data_dir).resolve())} if data_dir else {}
    flags = {"anchor": {"preset": "anchor"}, "t5": T5}
    with tempfile.TemporaryDirectory() as folder:
        anchor, t5 = (
            whole_command(SNIPS | place | own, f"{folder}/{n}") for n, own in flags.items()
        )
        predictors = [Predictor(*load_checkpoint(f"{folder}/{name}", "cpu")) for name in flags]
    default = whole_command(SNIPS | place)
    tenth = whole_command(SNIPS | place | {"preset": "anchor", "train_fraction": str(1 / GROWTH)})

    rows = plan_of(SNIPS | place | {"preset": "anchor"}).splits["test"]
    requests = [row.source_text for row in rows[:: len(rows) // REQUESTS]]
    longer = [" and ".join([request] * GROWTH) for request in requests]

    def milliseconds(predictor: Predictor, texts: list[str]) -> float:
        return 1000 * cpu_seconds(partial(list, predictor.stream(texts, batch_size=1))) / len(texts)

    ours, theirs = (milliseconds(predictor, requests) for predictor in predictors)
    long = milliseconds(predictors[0], longer)
    trained = [own.scores["train_runtime"] for own in (anchor, t5, tenth)]
    return [
        ["Work, on SNIPS", "anchor", "Beside it", "Ratio"],
        compared("Training on 490 pairs", trained[0], "T5-small", T5_PARTS * trained[1]),
        compared("The same", trained[0], "a tenth of the pairs", trained[2]),
        compared("The whole default command", default.cpu, "--preset anchor", anchor.cpu),
        ["One request", f"{ours:.0f} ms", f"T5-small: {theirs:.0f} ms", f"{ours / theirs:.2f}"],
        ["One ten times as long", f"{long:.0f} ms", f"one: {ours:.0f} ms", f"{long / ours:.1f}"],
    ]
