from pathlib import Path

from setuptools import find_packages, setup

EXTRAS = {
    "plot": ["matplotlib>=3.8"],
    "demo": ["gradio>=6", "matplotlib>=3.8"],
    "babyai": ["minigrid>=3"],
    "lora": ["peft>=0.18"],
    "onnx": ["onnxscript>=0.7", "onnxruntime>=1.20"],
}
EXTRAS["dev"] = [
    *EXTRAS["plot"],
    *EXTRAS["demo"],
    *EXTRAS["babyai"],
    *EXTRAS["lora"],
    *EXTRAS["onnx"],
    "pytest",
    "pytest-xdist",
    "nbclient",
    "ipykernel",
    "peft",
    "optuna",
    "playwright",
    "python-crfsuite",
    "ruff",
    "mypy",
    "types-PyYAML",
]

setup(
    name="modeling-cgps-aux",
    version="0.2.0",
    description="Compositional generalization for Hugging Face Transformers",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.10",
    packages=find_packages(include=["modeling_cgps_aux", "modeling_cgps_aux.*"]),
    py_modules=["cgps_launcher"],
    package_data={
        "modeling_cgps_aux": [
            "py.typed",
            "runs/presets/*.yaml",
            "tasks/*.txt",
            "evaluation/*.html",
            "sharing/templates/*.py",
            "sharing/web/*.*",
            "sharing/web/*/*.*",
        ]
    },
    install_requires=[
        "torch>=2.11",
        "transformers>=5.17,<6",
        "accelerate>=1.10",
        "datasets>=4",
        "evaluate>=0.4.6",
        "huggingface_hub",
        "tokenizers",
        "safetensors",
        "charset-normalizer>=3.4",
        "xopen>=2",
        "openpyxl>=3.1",
        "ijson>=3.5,<4",
        "pooch>=1.8",
        "filelock",
        "jinja2",
        "num2words>=0.5.14",
        "numpy",
        "pyyaml",
        "rapidfuzz>=3",
        "tqdm",
    ],
    extras_require=EXTRAS,
    entry_points={"console_scripts": ["cgps = cgps_launcher:main"]},
)
