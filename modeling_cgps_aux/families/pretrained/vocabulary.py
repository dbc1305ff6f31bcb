"""Teaching a pretrained tokenizer, and its model, what the training pairs need."""

import json
from collections.abc import Iterable, Sequence
from copy import deepcopy

import torch
from tokenizers import AddedToken, Tokenizer, models
from torch.nn import functional as F
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...data.examples import Example
from ...models.processing_cgps import whole_piece

NewIds = dict[int, list[int]]  # each new id -> the known pieces of what it spells


def extended(
    original: PreTrainedTokenizerBase, train: Sequence[Example], whole_tokens: bool
) -> tuple[PreTrainedTokenizerBase, NewIds]:
    """With the characters that it lacks, and if asked one id for each target token."""
    tokenizer = deepcopy(original)
    targets = sorted({token for row in train for token in row.target})
    words = sorted({word for row in train for word in row.source}.union(targets))
    if isinstance(tokenizer.backend_tokenizer.model, models.WordLevel):
        tokenizer.add_tokens([AddedToken(w, single_word=True) for w in _unknown(tokenizer, words)])
    else:
        _add_characters(tokenizer, _unknown(tokenizer, sorted(set("".join(words)))))
    spelled = {whole_piece(tokenizer, token): token for token in targets if whole_tokens}
    known = tokenizer.get_vocab()
    # A piece starts with a mark for the space, so these match nothing in a command.
    whole = [piece for piece in spelled if piece not in known]
    tokenizer.add_tokens([AddedToken(piece, single_word=True, normalized=False) for piece in whole])

    def known_pieces(piece: str) -> list[int]:
        ids = original.encode(spelled.get(piece, ""), add_special_tokens=False)
        return [index for index in ids if index != original.unk_token_id]

    new = sorted(tokenizer.get_vocab().items() - original.get_vocab().items())
    return tokenizer, {index: known_pieces(piece) for piece, index in new}


def _unknown(tokenizer: PreTrainedTokenizerBase, texts: Iterable[str]) -> list[str]:
    unknown = tokenizer.unk_token_id
    return [text for text in texts if unknown in tokenizer.encode(text, add_special_tokens=False)]


def _add_characters(tokenizer: PreTrainedTokenizerBase, characters: list[str]) -> None:
    backend = tokenizer.backend_tokenizer
    if not (characters and isinstance(backend.model, models.Unigram)):
        tokenizer.add_tokens(characters)
        return
    # An added token would split its word in two, so these go among the model's own pieces.
    state = json.loads(backend.to_str())
    pieces = state["model"]["vocab"]
    normal = backend.normalizer.normalize_str if backend.normalizer else str
    lacking = sorted({*normal("".join(characters))} - {" ", *tokenizer.get_vocab()})
    kept = tokenizer.convert_ids_to_tokens(list(range(len(pieces), len(tokenizer))))
    rarest = min(score for _, score in pieces)
    pieces += [[piece, rarest] for piece in (*kept, *lacking)]
    backend.model = Tokenizer.from_str(json.dumps(state)).model


@torch.no_grad()
def add_rows(backbone: PreTrainedModel, new: NewIds) -> None:
    """Each starts half like its known pieces, and half at random so as to differ from the rest."""
    if not new:
        return
    known = len(backbone.get_input_embeddings().weight)
    if max(new) >= known:
        _grow(backbone, max(new) + 1)
    tables = (backbone.get_input_embeddings().weight, backbone.get_output_embeddings().weight)
    for table in dict.fromkeys(tables):  # once, if they are tied
        centre = table[:known].mean(0)
        radius = (table[:known] - centre).norm(dim=1).median()
        for index, pieces in new.items():
            parts = torch.stack([(table[pieces] - centre).sum(0), torch.randn_like(centre)])
            table[index] = centre + radius * F.normalize(F.normalize(parts).sum(0), dim=0)


def _grow(backbone: PreTrainedModel, size: int) -> None:
    """Resizing ties the output layer wherever the config says so, which Flan-T5's does wrongly."""
    own = backbone.get_output_embeddings().weight
    is_tied = own is backbone.get_input_embeddings().weight
    own = own.clone()
    backbone.resize_token_embeddings(size, mean_resizing=False)
    if not is_tied:
        grown = F.pad(own, (0, 0, 0, size - len(own)))
        backbone.get_output_embeddings().weight = torch.nn.Parameter(grown)
