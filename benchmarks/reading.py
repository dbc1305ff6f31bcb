"""Reading a gSCAN file as large as the official one."""

import json
import os
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from cost import cost_of

from modeling_cgps_aux import Example
from modeling_cgps_aux.tasks.gscan import generator
from modeling_cgps_aux.tasks.gscan.world import COLOURS, SHAPES

EXAMPLES = 715_457  # in all the splits of the official file
DISTINCT = 20_000  # writing JSON with indents is slow, so these repeat
READ = """
import sys
from pathlib import Path
from modeling_cgps_aux.tasks.gscan import read
print(sum(map(len, read(Path(sys.argv[1])).values())) if sys.argv[1:] else 0)
"""


def official_entry(example: Example) -> dict[str, Any]:
    """The fields that are read, and others of the sizes that the official file has."""
    grid = np.asarray(example.grid)

    def position(x: int, y: int) -> dict[str, str]:
        return {"row": str(y), "column": str(x)}

    placed = [
        {
            "vector": "0" * 11,
            "position": position(x, y),
            "object": {"shape": SHAPES[shape - 1], "color": COLOURS[paint - 1], "size": str(size)},
        }
        for x, y in np.argwhere(grid[..., 0])
        for shape, paint, size, _ in [grid[x, y]]
    ]
    situation = {
        "grid_size": len(grid),
        "agent_position": position(*np.argwhere(grid[..., -1])[0]),
        "agent_direction": 0,
        "target_object": placed[0],
        "placed_objects": dict(enumerate(placed)),
    }
    command, actions = ",".join(example.source), ",".join(example.target)
    return {"command": command, "situation": situation, "target_commands": actions}


def write_full_size(path: Path) -> None:
    examples = islice(generator.examples("reading"), DISTINCT)
    texts = [json.dumps(official_entry(example), indent=4) for example in examples]
    with path.open("w") as file:
        file.write('{"grid_size": 6, "examples": {"train": [' + texts[0])
        file.writelines(",\n" + text for text in islice(cycle(texts), EXAMPLES - 1))
        file.write("]}}")


def reading_rows(data_dir: str | None) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        write_full_size(path := Path(folder) / "dataset.txt")
        rows = [
            [f"A file of {path.stat().st_size / 1e9:.1f} GB", "Examples", "Time", "Peak memory"]
        ]
        jobs = {"imports alone": [], "first read": [str(path)], "from the cache": [str(path)]}
        for name, arguments in jobs.items():
            command = [sys.executable, "-c", READ, *arguments]
            seconds, _, peak, count = cost_of(command, env=os.environ | {"CGPS_CACHE_DIR": folder})
            rows.append([name, f"{int(count):,}", f"{seconds:.0f} s", f"{peak / 1e9:.2f} GB"])
    return rows
