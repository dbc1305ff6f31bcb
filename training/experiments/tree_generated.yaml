# tree on generated languages at twice the depth of training, and on generated requests.
pages: [../../docs/results.md]
settings: {preset: tree}
seeds: [0, 1, 2]
columns:
  - {name: postfix, settings: {task: nested/postfix}}
  - {name: prefix, settings: {task: nested/prefix}}
  - {name: brackets, settings: {task: nested/brackets}}
  - {name: closed, settings: {task: nested/closed}}
  - {name: calls, settings: {task: nested/calls}}
  - {name: nested repeats, settings: {task: languages/nested}}
  - {name: requests, settings: {task: requests}}
rows:
  - {name: tree}
