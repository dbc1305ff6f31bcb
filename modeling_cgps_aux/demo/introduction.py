"""Two sentences on what a model does and what it never saw, from the record of its run."""

from ..checkpoints.loading import locate
from ..checkpoints.record import RunRecord
from ..data.examples import score_prefix
from ..families.family import Family
from ..markup import counted, listed
from ..tasks.goal_task import GoalTask, SceneArguments
from ..tasks.registry import TASKS
from ..tasks.task import OWN_DATA


def introduction(family: Family, does: str) -> str:
    if (record := family.record) is None:
        return f"This model {does}. It has no run record, so what it never saw is not known."
    origin = "" if record.data_name == OWN_DATA else f" ({record.data_name})"
    examples = counted(record.data["train"]["rows"], "example") + origin
    # What an earlier model had seen is in no record of ours.
    earlier = record.settings.get("model_name_or_path") or record.settings.get("pretrained_encoder")
    start = f" on top of {earlier}" if earlier else ""
    is_final = not locate(family.name).resolve().name.startswith("checkpoint-")
    return f"This model, trained on {examples}{start}, {does}. {_gap(record, is_final)}"


def _gap(record: RunRecord, is_final: bool) -> str:
    """The scores are those of the final model, so a checkpoint on the way claims none."""
    splits = [split for split in record.data if split not in ("train", "validation")]
    splits = splits or [split for split in record.data if split != "train"]
    if not splits:
        return "Nothing was held out, so it is untested on commands that it never saw."
    tested = "test example" if splits != ["validation"] else "validation example"
    rows = sum(record.data[split]["rows"] for split in splits)
    seen = [record.scores.get(f"data_{split}_rows_in_training") for split in splits]
    if unseen := _unseen(record):
        gap = f"In that training it never saw {unseen}"
    elif None in seen:
        gap = "Its record does not say what it never saw"
    elif repeated := int(sum(filter(None, seen))):
        gap = f"In that training it saw {repeated:,} of the {counted(rows, tested)}"
    else:
        gap = f"In that training it never saw any {tested}"
    if not (is_final and set(splits) <= set(record.splits)):
        return f"{gap}."
    right = scored = 0
    for prefix in map(score_prefix, splits):
        scored += (count := int(record.scores[f"{prefix}_rows"]))
        right += round(count * record.scores[f"{prefix}_exact_match"])
    is_tuned = splits == ["test"] and "test_tuning_exact_match" in record.scores
    caveat = " (a tenth of them serve for tuning)" if is_tuned else ""
    return f"{gap}; it gets {right:,} of {counted(scored, tested)} right{caveat}."


def _unseen(record: RunRecord) -> str | None:
    """What a built-in task keeps out of training."""
    task = TASKS.get(record.settings["task"])
    if isinstance(task, GoalTask):
        return task.unseen(SceneArguments.of(record.settings)) if task.unseen else None
    gaps = [gap for split, gap in task.unseen.items() if split in record.data] if task else []
    return listed(gaps, "or") if gaps else None
