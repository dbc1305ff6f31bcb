"""An open vocabulary: a known word is one id, and any other is spelled out in bytes."""

from collections.abc import Iterable, Sequence

END_ID = 2  # after those of padding and of the unknown token
WORD_START = "▁"
BYTES = tuple(f"<0x{byte:02X}>" for byte in range(256))


def piece_of(word: str) -> str:
    return WORD_START + word.replace(" ", WORD_START)


class OpenVocabulary:
    """Turns ids into words and back as the tokenizer would, for a model that has none at hand.

    `pieces` has the piece of each id: the special tokens, the known words, `WORD_START`, `BYTES`.
    """

    def __init__(self, pieces: Sequence[str]) -> None:
        self.pieces = list(pieces)
        self.start_id = self.pieces.index(WORD_START)  # opens a word that is spelled out
        self.known = {
            self.pieces[index][1:].replace(WORD_START, " "): index
            for index in range(END_ID + 1, self.start_id)
        }
        self._bytes = [
            *(b"", self.pieces[1].encode(), b""),
            *(word.encode() for word in self.known),
            b"",
            *(bytes([byte]) for byte in range(len(BYTES))),
        ]

    def spell(self, token: str) -> list[int]:
        if token in self.known:
            return [self.known[token]]
        spelled = token.encode(errors="replace")
        return [self.start_id, *(self.start_id + 1 + byte for byte in spelled)]

    def ids(self, tokens: Iterable[str]) -> list[int]:
        """With no end token."""
        return [index for token in tokens for index in self.spell(token)]

    def words(self, ids: Iterable[int]) -> list[str]:
        """Padding and the end token are dropped."""
        return list(self.words_by_start(ids).values())

    def words_by_start(self, ids: Iterable[int]) -> dict[int, str]:
        """Each word, under the place of its first piece."""
        words: dict[int, bytes] = {}
        start = 0
        for place, index in enumerate(map(int, ids)):
            if index <= self.start_id:
                start = place
            words[start] = words.get(start, b"") + self._bytes[max(index, 0)]
        return {place: word.decode(errors="replace") for place, word in words.items() if word}
