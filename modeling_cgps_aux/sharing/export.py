"""An export: one greedy step as an ONNX graph, the tokenizer, and what a loop must know of them."""

import logging
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..data.paths import staged, write_json
from ..models.cgps_layers import PositionBias, Trace
from ..models.configuration_cgps import CGPSConfig
from ..models.modeling_cgps import CGPSModel
from ..models.processing import MAX_COMMAND_WORDS, WordProcessor
from ..models.shared import ACTION, POINTER, resolve_options
from ..models.validation import InputError
from ..plugins import require
from ..runs.saved import SavedModel

OPSET = 18
INPUTS = {"input_ids": {0: "batch", 1: "words"}, "frames": {0: "batch", 1: "steps"}}
OUTPUTS = ["next_frame", "log_prob"]
# Rows, words and steps. The model has other branches for one step, and for many rows or words.
TRACED, CHECKED = (2, 5, 3), ((1, 2, 1), (64, 4, 2), (2, 70, 40))
TOLERANCE = 1e-3


def require_onnx() -> Any:
    """onnxruntime, if the exporter is installed too."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # its builds report to Microsoft unasked
    require("onnxscript", extra="onnx")
    return require("onnxruntime", extra="onnx")


class TabulatedBias(nn.Module):
    """Looks up a `PositionBias`, whose logarithm another runtime may round into another bucket."""

    table: Tensor

    def __init__(self, bias: PositionBias, reach: int) -> None:
        super().__init__()
        self.reach = reach
        offsets = torch.arange(-reach, reach + 1)[None]
        self.register_buffer("table", bias(offsets.new_zeros(1, 1), offsets)[0, :, 0].T.detach())

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        offset = (keys[:, None, :] - queries[:, :, None]).clamp(-self.reach, self.reach)
        return nn.functional.embedding(offset + self.reach, self.table).permute(0, 3, 1, 2)


class NextFrame(nn.Module):
    """Commands (B, S) and frames (B, T, streams) -> the best next frame and its log-probability."""

    def __init__(self, model: CGPSModel, max_steps: int) -> None:
        super().__init__()
        model = deepcopy(model).float()
        self.encoder, self.decoder = model.encoder, model.decoder
        for name, module in list(self.named_modules()):
            if isinstance(module, PositionBias):
                self.set_submodule(name, TabulatedBias(module, max(MAX_COMMAND_WORDS, max_steps)))
        self.eval()

    def forward(self, input_ids: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        decoder, config = self.decoder, self.decoder.config
        trace = Trace(attentions=True)  # which takes the plain attention, the same for all sizes
        start = decoder.start(self.encoder(input_ids, None, trace), trace)
        state = decoder.step(start, frames[:, -1:] if decoder.memoryless else frames)

        ids = [torch.full_like(frames[:, 0, 0], blank) for blank in decoder.blank_frame]
        first, gains = decoder.order[0], []
        for column in decoder.order:
            logits = decoder.predict(state, column, torch.stack(ids, 1)[:, None])[:, -1]
            log_probs = logits.log_softmax(-1)
            if column == 0:
                banned = torch.zeros(logits.shape[-1])
                banned[[config.pad_token_id, config.unk_token_id]] = -math.inf
                banned[config.eos_token_id] = 0.0 if column == first else -math.inf
                log_probs = log_probs + banned
            gain, ids[column] = log_probs.max(-1)
            gains.append(gain)

        # The other streams have no say at the step that the first one ends.
        ended = ids[first] == decoder.end_frame[first]
        frame = torch.where(ended[:, None], torch.tensor(decoder.end_frame), torch.stack(ids, 1))
        return frame, torch.where(ended, gains[0], torch.stack(gains).sum(0))

    def sample_inputs(self, rows: int, words: int, steps: int) -> tuple[Tensor, Tensor]:
        config, seeded = self.decoder.config, torch.Generator().manual_seed(0)
        input_ids = torch.randint(
            config.first_source_id, config.vocab_size, (rows, words), generator=seeded
        )
        input_ids[:, -1] = config.eos_token_id
        sizes = config.stream_sizes.values()
        columns = [torch.randint(size, (rows, steps), generator=seeded) for size in sizes]
        return input_ids, torch.stack(columns, -1)


@torch.no_grad()
def write_graph(model: CGPSModel, max_steps: int, path: Path) -> None:
    step = NextFrame(model, max_steps)
    with _quiet():
        program = torch.onnx.export(
            step,
            step.sample_inputs(*TRACED),
            dynamo=True,
            dynamic_shapes=INPUTS,
            output_names=OUTPUTS,
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # tracebacks, with the paths of this computer
    program.save(path, external_data=False)
    check_graph(step, path)


@torch.no_grad()
def check_graph(step: NextFrame, path: Path) -> None:
    """Tracing follows one set of sizes, and another release of torch may fix them in the graph."""
    runtime = require_onnx()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(path, options)
    for sizes in CHECKED:
        inputs = step.sample_inputs(*sizes)
        _, found = session.run(OUTPUTS, {k: v.numpy() for k, v in zip(INPUTS, inputs, strict=True)})
        gap = (torch.from_numpy(found) - step(*inputs)[1]).abs().max()
        if not gap < TOLERANCE:
            raise InputError(
                f"The ONNX graph's log-probabilities are {gap:.2g} from the model's, with torch "
                f"{torch.__version__}. Nothing was exported."
            )


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the exporter's notes on its own workings."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)


logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
GRAPH, TOKENIZER, SUMMARY = "model.onnx", "tokenizer.json", "export.json"
DECODERS = ("transformer", "chain")


def exportable(family: SavedModel) -> SavedModel:
    """The same model, if it can be exported here."""
    config = family.model.config
    if config.model_type != CGPSConfig.model_type:
        reason = f"is a {config.model_type} model"
    elif config.decoder_type not in DECODERS:
        reason = f"has the {config.decoder_type} decoder"
    elif config.pretrained_words or not isinstance(family.predictor.processor, WordProcessor):
        reason = "has an open vocabulary"
    else:
        require_onnx()
        return family
    raise InputError(
        f"{family.name} {reason}, which cannot be exported. Only models of the paper, baseline "
        "and fast presets can, with one id for each word."
    )


def write_export(family: SavedModel, folder: Path) -> None:
    model = family.model
    options = resolve_options(model.config, model.generation_config, None, {})
    if options.num_beams > 1 or options.warpers is not None or options.min_new_tokens:
        logger.warning("The export decodes greedily, unlike the model's generation_config.json.")
    write_graph(model, options.max_new_tokens, folder / GRAPH)
    family.tokenizer.backend_tokenizer.save(str(folder / TOKENIZER))
    write_json(folder / SUMMARY, _summary(family, options.max_new_tokens))


def _summary(family: SavedModel, max_steps: int) -> dict[str, Any]:
    config, spellings = family.model.config, family.predictor.processor.spellings
    tokens = [spellings[index] for index in range(config.stream_sizes[ACTION])]
    streams = [
        {"name": name, "kind": POINTER}
        if name in config.pointer_streams
        else {"name": name, "values": values}
        for name, values in ({ACTION: tokens} | config.stream_values).items()
    ]
    return {
        "format_version": FORMAT_VERSION,
        "start_frame": family.model.decoder.blank_frame,
        "end_frame": family.model.decoder.end_frame,
        "max_steps": max_steps,
        "streams": streams,
    }


@contextmanager
def replacing_export(folder: Path, optional: list[str]) -> Iterator[Path]:
    """A place to write to. Its files then replace an earlier export's, `optional` ones included."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder.")
    if folder.exists() and any(folder.glob("[!.]*")) and not (folder / SUMMARY).is_file():
        raise InputError(f"{folder} has files, and is no export. Name another --output_dir.")
    folder.mkdir(parents=True, exist_ok=True)
    with staged(folder / ".export.partial", last=SUMMARY) as staging:
        yield staging
        for name in optional:
            (folder / name).unlink(missing_ok=True)
