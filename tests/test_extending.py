"""Settings that do nothing, and tasks, decoders and streams from outside the package."""

import json
from dataclasses import FrozenInstanceError, dataclass

import pytest
import torch
from support import TINY, TINY_FLAGS, TINY_TASK, batch_of, labelled, tiny_model, tiny_splits
from transformers import AutoModel

from modeling_cgps_aux import Decoder, Example, InputError, Task, setting, train
from modeling_cgps_aux.models.cgps_network import TransformerDecoder
from modeling_cgps_aux.runs.kinds import open_model
from modeling_cgps_aux.runs.planning import make_plan

OTHER_VALUES = {
    "decoder_layers": 1,
    "encoder_layers": 1,
    "dropout": 0.3,
    "block_style": "t5",
    "position_buckets": 5,
    "position_tilt": 2.0,
    "position_decay": 0.5,
    "cross_position_bias": True,
    "tie_aux_embeddings": True,
    "scale_logits": True,
    "embedding_std": 0.2,
    "embedding_noise": 0.2,
    "embedding_penalty": 0.5,
    "word_dropout": 0.5,
    "clean_every": 2,
    "state_noise": 0.2,
    "state_penalty": 0.5,
    "sparsity": 0.5,
    "sight": 9,
    "own_frame": False,
}


@pytest.mark.parametrize("name", ["transformer", "chain", "pointer"])
def test_a_decoder_declares_just_the_settings_that_change_its_loss(name):
    def loss(**settings):
        model = tiny_model(name, **settings).train()
        for key, parameter in model.named_parameters():
            if key.endswith("_bias.bias"):  # position biases start at 0
                parameter.data += torch.arange(len(parameter))[:, None] % 3
        return model(**batch_of(labelled(name)[:8])).loss

    decoder = Decoder.named(name)
    acting = {key for key, value in OTHER_VALUES.items() if loss(**{key: value}) != loss()}
    assert acting == {*decoder.settings, *decoder.encoder_class.settings} & OTHER_VALUES.keys()


@pytest.mark.parametrize(
    "flags",
    [
        "--preset fast --sight 9",
        "--preset transformer --aux task",
        "--preset baseline --label_fraction 0.5",
        "--preset paper --subset_seed 4",
    ],
)
def test_a_flag_that_does_nothing_is_named_and_left_out(flags, cgps, tmp_path):
    *_, flag, value = flags.split()
    arguments = ["--task", TINY_TASK, *TINY_FLAGS, "--max_steps", 1, "--output_dir", tmp_path]
    status, _, err = cgps("train", *flags.split(), *arguments)
    assert status == 0 and f"{flag} does nothing" in err
    record = json.loads((tmp_path / "run.json").read_text())
    assert flag[2:] not in record["overrides"] and str(record["settings"].get(flag[2:])) != value
    assert flag not in (tmp_path / "README.md").read_text()


def test_so_is_a_line_of_a_users_preset(tmp_path, caplog):
    (tmp_path / "mine.yaml").write_text("extends: fast\nsight: 9\n")
    plan = make_plan({"task": TINY_TASK, "preset": tmp_path / "mine.yaml"})
    assert "--sight does nothing" in caplog.text and "sight" not in plan.settings


def test_settings_are_frozen():
    settings = make_plan({"task": TINY_TASK}).settings
    with pytest.raises(TypeError):
        settings["seed"] = 1
    with pytest.raises(FrozenInstanceError):
        settings.stated = {}


@dataclass
class BoostOptions:
    boost: float = setting(1.0, "Added to the logit of the commonest token.", least=0)


class BoostingDecoder(TransformerDecoder, name="boosting"):
    options, settings = BoostOptions, ("decoder_layers",)

    @classmethod
    def objection(cls, pairs):
        return "needs ten pairs" if len(pairs) < 10 else None

    @classmethod
    def prepare(cls, pairs, to_ids, settings):
        tokens = [token for pair in pairs for token in pair.target]
        return {"commonest": to_ids([max(sorted(set(tokens)), key=tokens.count)])[0]}

    def predict(self, state, column, current):
        logits = super().predict(state, column, current)
        logits[..., self.config.commonest if column == 0 else []] += self.config.boost
        return logits


def test_an_outside_decoder_brings_its_settings_and_prepares_from_the_pairs(tmp_path, caplog):
    settings = {"task": TINY_TASK, "preset": "paper", "decoder_type": "boosting", **TINY}
    train(**settings, boost=99, scale_logits=True, max_steps=1, output_dir=tmp_path)
    assert "--scale_logits does nothing" in caplog.text
    model = AutoModel.from_pretrained(tmp_path)
    output = model.generate(torch.tensor([[model.config.vocab_size - 1, 2]]), max_new_tokens=3)
    assert output[0, 1:].tolist() == [model.config.commonest] * 3
    assert make_plan(settings).config.boost == 1
    with pytest.raises(InputError, match="boost must be at least 0"):
        make_plan(settings | {"boost": -1})
    with pytest.raises(InputError, match="needs ten pairs"):
        make_plan(settings | {"train_fraction": 0.02})
    make_plan({"task": TINY_TASK, "boost": 2})
    assert "--boost does nothing in this model" in caplog.text


@dataclass
class FewOptions:
    first_rows: int = setting(20, "How many pairs to train on.", least=1)


few = Task(
    lambda _, first_rows=20: {"train": tiny_splits()["train"][:first_rows]}, options=FewOptions
)


def test_a_task_brings_its_own_flags(cgps, tmp_path):
    task = ["--task", "test_extending:few", "--first_rows", 7]
    assert cgps("train", *task, "--max_steps", 1, "--output_dir", tmp_path)[0] == 0
    assert (
        json.loads(cgps("evaluate", tmp_path, *task[:2], "--split", "train")[1])["train_rows"] == 7
    )
    assert cgps("label", *task)[0] == 0
    assert "takes no first_rows" in cgps("train", "--task", TINY_TASK, *task[2:])[2]


def reversal(words):
    return Example(words, [w.upper() for w in words[::-1]], {"from": range(len(words))[::-1]})


def test_a_stream_can_point_at_a_word(tmp_path):
    rows = [reversal([a, b, c][:n]) for a in "abc" for b in "de" for c in "fg" for n in (1, 2, 3)]
    settings = {
        "train_dataset": rows,
        "preset": "paper",
        "stream_kinds": {"from": "pointer"},
        **TINY,
    }
    scores = train(**settings, max_steps=200, embedding_noise=0.1, output_dir=tmp_path).scores
    assert scores["train_aux_from_exact_match"] == 1
    predictor = open_model(tmp_path).predictor
    long, short = predictor.stream(["a d f g g e", "b e"], num_beams=2)
    assert short.aux == {"from": [1, 0]} and max(long.aux["from"]) < 6
    left = predictor.model.generate(
        torch.tensor([[0, 0, *predictor.processor.encode("b e")]]), return_dict_in_generate=True
    )
    assert left.aux_sequences["from"][0, 1:3].tolist() == [1, 0]
    with pytest.raises(InputError, match="chain decoder cannot predict 'from'"):
        train(**settings | {"preset": "fast"}, output_dir=tmp_path / "chain")
    with pytest.raises(InputError, match="numbered 0 to 0"):
        make_plan(settings | {"train_dataset": [Example(["a"], ["A"], {"from": [1]})]})


def test_a_dataset_keeps_its_splits_names_and_its_cases(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    (folder := tmp_path / "drums" / "data").mkdir(parents=True)
    for name in ("train", "dev", "gen"):
        (folder / f"{name}-00000-of-00001.csv").write_text("source,target,kind\ntap,T,x\nhit,H,y\n")
    settings = {"dataset_name": folder.parent, "case_column": "kind", "max_steps": 1}
    record = train(**settings, output_dir=tmp_path / "run").record
    assert record.splits == ["train", "validation", "gen"]
    assert "gen_case_y_exact_match" in record.scores


def test_a_t5_may_have_fewer_encoder_than_decoder_layers(tmp_path):
    settings = {"task": TINY_TASK, "preset": "transformer", "encoder_layers": 1, **TINY}
    assert train(**settings, max_steps=1, output_dir=tmp_path).scores["test_rows"] == 23
