# The pointer decoder, on text as people write it.
extends: cogs

split_punctuation: true
