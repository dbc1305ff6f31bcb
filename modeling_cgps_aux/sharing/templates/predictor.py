"""Answers with the model in this folder. It needs only: pip install onnxruntime tokenizers numpy

    from predictor import Predictor

    predict = Predictor("path/to/this/folder")
    record = predict("a request")  # its text, confidence, and any warning or error

Or from a shell: python predictor.py "a request"
"""

import json
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

HERE = Path(__file__).resolve().parent

# The package is named after this folder, so that exports of two releases can share a process.
package = ModuleType(f"cgps_export_{abs(hash(HERE))}")
package.__path__ = [str(HERE / "cgps_code")]
sys.modules.setdefault(package.__name__, package)

Predictor = import_module(f"{package.__name__}.sharing.runtime").Predictor

if __name__ == "__main__":
    predict = Predictor(HERE)
    for request in sys.argv[1:]:
        print(json.dumps(predict(request)))
