"""Text as people write it: where to split it into words, and how to space the output."""

from dataclasses import dataclass

from tokenizers import Regex, decoders, normalizers, pre_tokenizers


@dataclass(frozen=True)
class TextStyle:
    """Regular expressions that a stock tokenizer applies."""

    token: str  # matches each token of a text
    capitals: tuple[tuple[str, str], ...] = ()  # each with the small letter that replaces it
    spacing: tuple[tuple[str, str], ...] = ()  # replacements in an output's tokens, once joined

    @property
    def normalizer(self) -> normalizers.Normalizer:
        small = (normalizers.Replace(Regex(where), letter) for where, letter in self.capitals)
        spaces = normalizers.Replace(Regex(r"\s+"), " ")
        return normalizers.Sequence([normalizers.NFC(), spaces, normalizers.Strip(), *small])

    @property
    def pre_tokenizer(self) -> pre_tokenizers.PreTokenizer:
        return pre_tokenizers.Split(Regex(self.token), "removed", invert=True)

    @property
    def spacers(self) -> list[decoders.Decoder]:
        return [decoders.Replace(Regex(where), text) for where, text in self.spacing]
