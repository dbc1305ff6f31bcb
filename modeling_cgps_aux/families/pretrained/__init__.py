"""Fine-tuning a pretrained sequence-to-sequence model, with auxiliary streams or as it is."""
