import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from modeling_cgps_aux import CGPSConfig, InputError
from modeling_cgps_aux.models.processing import processor_for

STREAMS = [
    {"name": "left", "size": 3},
    {"name": "tag", "size": 2, "values": ["move", "turn"]},
    {"name": "word", "size": 1025, "kind": "pointer"},
]
SOURCE, TARGET = ["jump", "leftwards"], ["TURN_LEFT", "JUMP", "JUMP"]
AUX = {"left": [2, 1, 0], "tag": ["turn", "move", "move"], "word": [1, 0, 0]}


@pytest.fixture(params=["Metaspace", "ByteLevel"])
def processor(request):
    backend = Tokenizer(models.BPE(unk_token="<unk>"))
    backend.pre_tokenizer = getattr(pre_tokenizers, request.param)()
    backend.decoder = getattr(decoders, request.param)()
    trainer = trainers.BpeTrainer(vocab_size=36, special_tokens=["<pad>", "<unk>", "</s>"])
    backend.train_from_iterator([" ".join(SOURCE + TARGET)], trainer)
    backend.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 2)])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", unk_token="<unk>", eos_token="</s>"
    )
    return processor_for(tokenizer, CGPSConfig(vocab_size=len(tokenizer), aux_streams=STREAMS))


def test_streams_are_spread_over_pieces_and_come_back_by_token(processor):
    pair = processor.encode_pair(SOURCE, TARGET, AUX)
    assert pair["input_ids"] == processor.tokenizer("jump leftwards").input_ids
    assert len(pair["labels"]) - 1 == len(pair["aux_labels"]["left"]) > len(TARGET)
    assert processor.decode(SOURCE, pair["labels"][:-1], pair["aux_labels"]) == (TARGET, AUX)


def test_what_the_pieces_cannot_spell_is_named(processor):
    with pytest.raises(InputError, match=r"lacks '\{'"):
        processor.encode_pair(SOURCE, ["JUMP{"], {})
    assert processor.can_write(TARGET) and not processor.can_write(["{"])
