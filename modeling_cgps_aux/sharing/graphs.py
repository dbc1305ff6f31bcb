"""The networks as ONNX graphs: what is traced of each model, and how a graph is stored."""

import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..models.anchor_inputs import Inputs
from ..models.anchor_network import Steps, Values, Words
from ..models.anchor_search import Context
from ..models.anchor_values import Request
from ..models.cgps_layers import PositionBias, Trace
from ..models.encoder_pretrained import PretrainedWords
from ..models.modeling_anchor import AnchorModel
from ..models.modeling_cgps import CGPSModel
from ..models.modeling_tree import TreeNetwork
from ..models.processing import MAX_COMMAND_WORDS
from ..models.tree_search import Beliefs
from ..models.tree_templates import WordFeatures
from ..models.validation import InputError
from .runtime import Graph

OPSET = 18
TOLERANCE = 1e-3
LARGE = 100_000  # weights in a matrix; smaller ones are not worth rounding
STEPS = 127  # of 8 bits, on either side of 0
BLOCK = 16  # weights of a column that share a scale; one for a whole row triples MiniLM's error
SENTENCES = ("set the timer for 15 minutes", "Go", "and then ring Ada , " * 5)

Tensors = Sequence[Tensor]


class Part(nn.Module):
    """What one graph does."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    tied: Sequence[str] = ()  # outputs that hang on how a runtime breaks a tie

    def samples(self) -> list[Tensors]:
        """The first is traced. An axis is free in the graph if its size differs among them."""
        raise NotImplementedError


# The paper's model and its kin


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


class NextFrame(Part):
    """Commands (B, S) and frames (B, T, streams) -> the best next frame and its log-probability."""

    inputs, outputs, tied = ("input_ids", "frames"), ("next_frame", "log_prob"), ("next_frame",)

    def __init__(self, model: CGPSModel, max_steps: int) -> None:
        super().__init__()
        model = deepcopy(model)
        self.encoder, self.decoder = model.encoder, model.decoder
        for name, module in list(self.named_modules()):
            if isinstance(module, PositionBias):
                self.set_submodule(name, TabulatedBias(module, max(MAX_COMMAND_WORDS, max_steps)))
        self.eval()

    def forward(self, *inputs: Tensor) -> Tensors:
        (input_ids, frames), decoder, config = inputs, self.decoder, self.decoder.config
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

    def samples(self) -> list[Tensors]:
        """The model has other branches for one step, and for many rows or words."""
        return [self._sample(*sizes) for sizes in ((2, 5, 3), (1, 2, 1), (64, 4, 2), (2, 70, 40))]

    def _sample(self, rows: int, words: int, steps: int) -> tuple[Tensor, Tensor]:
        config, seeded = self.decoder.config, torch.Generator().manual_seed(0)
        input_ids = torch.randint(
            config.first_source_id, config.vocab_size, (rows, words), generator=seeded
        )
        input_ids[:, -1] = config.eos_token_id
        sizes = config.stream_sizes.values()
        columns = [torch.randint(size, (rows, steps), generator=seeded) for size in sizes]
        return input_ids, torch.stack(columns, -1)


# Tree models


class Encoder(Part):
    inputs, outputs = ("pieces",), ("vectors",)

    def __init__(self, pretrained: PretrainedWords) -> None:
        super().__init__()
        self.pretrained = pretrained

    def forward(self, *inputs: Tensor) -> Tensors:
        (pieces,) = inputs
        return self.pretrained.model(input_ids=pieces, attention_mask=torch.ones_like(pieces))[:1]

    def samples(self) -> list[Tensors]:
        return [[torch.tensor([self.pretrained.tokenizer.encode(text).ids])] for text in SENTENCES]


class TreeBeliefs(Part):
    inputs, outputs = (*WordFeatures._fields, "pretrained"), [f"of_{f}" for f in Beliefs._fields]
    tied = ("of_cores", "of_wrappers", "of_log_odds")

    def __init__(self, network: TreeNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> Tensors:
        return self.network.beliefs(WordFeatures(*inputs[:-1]), inputs[-1])

    def samples(self) -> list[Tensors]:
        read = (self.network.read([text.split()]) for text in SENTENCES)
        return [
            [part.float() if part.is_floating_point() else part for part in (*words, vectors)]
            for words, vectors in read
        ]


# Anchor models


class OnnxLSTM(nn.Module):
    """An LSTM as ONNX's own operator. Tracing would unroll it, for one length of request."""

    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()
        self.lstm = lstm
        # Torch's gates are input, forget, cell, output; ONNX has the output second.
        gates = (own.detach().unflatten(0, (4, -1))[[0, 3, 1, 2]] for own in lstm.parameters())
        weights, recurrent, *biases = (own.flatten(0, 1)[None] for own in gates)
        self.stored = nn.ParameterList([weights, recurrent, torch.cat(biases, 1)])

    def forward(self, words: Tensor) -> Tensors:
        if not torch.onnx.is_in_onnx_export():
            return self.lstm(words)
        (batch, length, _), size = words.shape, self.lstm.hidden_size
        states = torch.onnx.ops.symbolic(
            "LSTM",
            [words.transpose(0, 1), *self.stored],
            {"hidden_size": size},
            dtype=words.dtype,
            shape=(length, 1, batch, size),
        )
        return [states[:, 0].transpose(0, 1)]


class AnchorPart(Part):
    def __init__(self, model: AnchorModel) -> None:
        super().__init__()
        self.network, self.reader, self.grammar = model.network, model.reader, model.grammar

    def requests(self) -> list[Tensors]:
        rows = (self.reader.inputs(Request(text)) for text in SENTENCES)
        return [[torch.from_numpy(part[None]) for part in row] for row in rows]

    def read(self, inputs: Tensors) -> Words:
        pooling = inputs[Inputs._fields.index("pooling")]  # (1, positions, pieces)
        return self.network(*inputs, torch.full((1,), pooling.shape[1]))


class AnchorWords(AnchorPart):
    inputs, outputs = Inputs._fields, (*Words._fields, "used", "tags")

    def __init__(self, model: AnchorModel) -> None:
        super().__init__(model)
        self.network = deepcopy(self.network)
        for name, module in list(self.network.named_modules()):
            if isinstance(module, nn.LSTM):
                self.network.set_submodule(name, OnnxLSTM(module))

    def forward(self, *inputs: Tensor) -> Tensors:
        return *(words := self.read(inputs)), *self.network.marks(words)

    def samples(self) -> list[Tensors]:
        return self.requests()


class AnchorSteps(AnchorPart):
    inputs, outputs = (*Words._fields, "contexts", "allowed"), Steps._fields

    def forward(self, *inputs: Tensor) -> Tensors:
        *words, contexts, allowed = inputs
        rows = torch.zeros_like(contexts[:, 0])
        return self.network.steps(Words(*words), rows, contexts, allowed)

    def samples(self) -> list[Tensors]:
        samples: list[Tensors] = []
        for count, request in zip((3, 1, 8), self.requests(), strict=True):
            parents = np.arange(count) % len(self.grammar.labels)
            contexts = [Context(parent) for parent in parents.tolist()]
            asked = map(torch.as_tensor, (contexts, self.grammar.allowed_children[parents]))
            samples.append([*self.read(request), *asked])
        return samples


class AnchorValues(AnchorPart):
    inputs, outputs = (*Words._fields, "contexts", "slots", "allowed"), Values._fields

    def forward(self, *inputs: Tensor) -> Tensors:
        *words, contexts, slots, allowed = inputs
        return self.network.values(Words(*words), torch.zeros_like(slots), contexts, slots, allowed)

    def samples(self) -> list[Tensors]:
        slots = [int(self.grammar.allowed_values.sum(1).argmax())]
        asked = [*map(torch.as_tensor, ([Context()], slots, self.grammar.allowed_values[slots]))]
        return [[*self.read(request), *asked] for request in self.requests()]


# Files


@torch.no_grad()
def write_graph(part: Part, path: Path) -> None:
    samples, free = part.eval().samples(), torch.export.Dim.DYNAMIC
    axes = [
        {axis: free for axis in range(same[0].ndim) if len({own.shape[axis] for own in same}) > 1}
        for same in zip(*samples, strict=True)
    ]
    with _quiet():
        try:
            program = torch.onnx.export(
                part,
                tuple(samples[0]),
                dynamo=True,
                dynamic_shapes={"inputs": tuple(axes)},
                input_names=part.inputs,
                output_names=part.outputs,
                opset_version=OPSET,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(":.")
            raise InputError(
                f"Torch {torch.__version__} cannot trace {path.name} ({cause}). Nothing was "
                "exported. If the model has a pretrained encoder, try one of BERT's family."
            ) from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # tracebacks, with the paths of this computer
    program.save(path, external_data=False)
    check_graph(part, path)


@torch.no_grad()
def check_graph(part: Part, path: Path) -> None:
    """Tracing follows one set of sizes, and another release of torch may fix them in the graph."""
    graph = Graph(path)
    for inputs in part.samples():
        found = graph(*(tensor.numpy() for tensor in inputs))
        for name, own, expected in zip(part.outputs, found, part(*inputs), strict=True):
            if name not in part.tied and not np.allclose(own, expected, TOLERANCE, TOLERANCE):
                raise InputError(
                    f"The {name} of {path.name} is not the model's, with torch "
                    f"{torch.__version__}. Nothing was exported."
                )


def round_weights(source: Path, destination: Path) -> bool:
    """Store each large matrix in 8 bits. Returns whether there was any.

    The graph still computes in 32 bits. onnxruntime's own quantizer would round the activations
    too, which changes several times as many answers.
    """
    import onnx
    from onnx.helper import make_node
    from onnx.numpy_helper import from_array, to_array

    graph = (model := onnx.load(source)).graph
    large = [own for own in graph.initializer if len(own.dims) == 2 and math.prod(own.dims) > LARGE]
    nodes, restoring = list(graph.node), list[Any]()

    def restored(stored: Sequence[str], name: str) -> list[Any]:
        wide = [f"{own}.wide" for own in stored]
        pairs = zip(stored, wide, strict=True)
        casts = [make_node("Cast", [own], [cast], to=onnx.TensorProto.FLOAT) for own, cast in pairs]
        return [*casts, make_node("Mul", wide, [name])]

    for matrix in large:
        name, shape, weights = matrix.name, np.array(matrix.dims, np.int64), to_array(matrix)
        users = [node for node in nodes if name in node.input]
        is_table = all(node.op_type == "Gather" for node in users)
        blocks = weights if is_table else weights.reshape(-1, math.gcd(shape[0], BLOCK), shape[1])
        scales = np.abs(blocks).max(1, keepdims=True) / STEPS
        scales = scales.clip(np.finfo(np.float16).tiny).astype(np.float16)
        parts = f"{name}.rounded", f"{name}.scales"
        matrix.CopyFrom(from_array((blocks / scales).round().astype(np.int8), parts[0]))
        graph.initializer.append(from_array(scales, parts[1]))
        if not is_table:
            graph.initializer.append(from_array(shape, f"{name}.shape"))
            restoring += restored(parts, f"{name}.blocks")
            restoring.append(make_node("Reshape", [f"{name}.blocks", f"{name}.shape"], [name]))
            continue
        for node in users:  # only the rows that are looked up are restored
            rows, at = [f"{node.output[0]}.{part}" for part in parts], nodes.index(node)
            pairs = zip(parts, rows, strict=True)
            lookups = [make_node("Gather", [part, node.input[1]], [own]) for part, own in pairs]
            nodes[at : at + 1] = lookups + restored(rows, node.output[0])
    graph.ClearField("node")
    graph.node.extend(restoring + nodes)
    onnx.save(model, destination)
    return bool(large)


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
