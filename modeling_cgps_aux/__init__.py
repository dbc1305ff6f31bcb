"""Compositional generalization for Hugging Face Transformers.

Importing the package registers its models with the Auto classes. Its public surface is `__all__`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM

from .data.examples import Example, Scenes
from .data.tokenization import build_tokenizer
from .models.cgps_network import Decoder, Encoded, Encoder, State
from .models.configuration_anchor import AnchorConfig
from .models.configuration_cgps import CGPSConfig
from .models.configuration_goal import GoalConfig
from .models.configuration_pretrained import CGPSPretrainedConfig
from .models.configuration_tree import TreeConfig
from .models.modeling_anchor import AnchorModel
from .models.modeling_cgps import CGPSModel
from .models.modeling_goal import GoalModel
from .models.modeling_pretrained import CGPSPretrainedModel
from .models.modeling_tree import TreeModel
from .models.validation import InputError, setting
from .tasks import load_dataset
from .tasks.task import GoalTask, Task

if TYPE_CHECKING:
    from .evaluation.report import evaluate_predictions
    from .evaluation.scores import METRIC_PATH
    from .models.pipeline_cgps import CGPSPipeline
    from .runs.run import train
    from .tasks.splitting import describe_split, split_dataset
    from .training.arguments import CGPSTrainingArguments
    from .training.batching import StreamCollator, encode_examples
    from .training.trainer import CGPSTrainer

__all__ = [
    "METRIC_PATH",
    "AnchorConfig",
    "AnchorModel",
    "CGPSConfig",
    "CGPSModel",
    "CGPSPipeline",
    "CGPSPretrainedConfig",
    "CGPSPretrainedModel",
    "CGPSTrainer",
    "CGPSTrainingArguments",
    "Decoder",
    "Encoded",
    "Encoder",
    "Example",
    "GoalConfig",
    "GoalModel",
    "GoalTask",
    "InputError",
    "Scenes",
    "State",
    "StreamCollator",
    "Task",
    "TreeConfig",
    "TreeModel",
    "build_tokenizer",
    "describe_split",
    "encode_examples",
    "evaluate_predictions",
    "load_dataset",
    "setting",
    "split_dataset",
    "train",
]

# Trainer takes seconds to import, which someone who only loads a model should not wait for.
_ON_FIRST_USE = {
    "METRIC_PATH": ".evaluation.scores",
    "CGPSPipeline": ".models.pipeline_cgps",
    "CGPSTrainer": ".training.trainer",
    "CGPSTrainingArguments": ".training.arguments",
    "StreamCollator": ".training.batching",
    "encode_examples": ".training.batching",
    "describe_split": ".tasks.splitting",
    "split_dataset": ".tasks.splitting",
    "evaluate_predictions": ".evaluation.report",
    "train": ".runs.run",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_ON_FIRST_USE[name], __name__), name)


for _model in (AnchorModel, CGPSModel, CGPSPretrainedModel, GoalModel, TreeModel):
    AutoConfig.register(_model.config_class.model_type, _model.config_class, exist_ok=True)
    AutoModel.register(_model.config_class, _model, exist_ok=True)
    if _model.config_class.is_encoder_decoder:
        AutoModelForSeq2SeqLM.register(_model.config_class, _model, exist_ok=True)
