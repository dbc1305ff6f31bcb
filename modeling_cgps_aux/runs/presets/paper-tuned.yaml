# The paper's model, with two changes of ours for a word that is only ever seen alone.
extends: paper

heads:
  seq2: {value: c}  # through p, "jump" would learn the count of a whole command
action_penalty: 0.03  # or its action would learn to end the output

max_steps: 3000
