"""Examples and scenes, the files that hold them, and their tokenizer."""
