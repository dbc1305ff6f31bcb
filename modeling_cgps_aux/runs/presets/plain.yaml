# A goal model whose words match a cell as a whole.
extends: factored
scorer: plain
