# The pointer decoder, on text as people write it and with words that it never saw.
extends: cogs

split_punctuation: true
copy_unseen: true
