"""What makes an exported folder an MLflow model: the code that runs it, its requirements and a signature.

MLflow's own `save_model` runs the model's code, swaps the global tracer, and copies a uv project from the
current folder. So this is written as MLflow's flavours are, with `add_to_model`.
"""

import json
import platform
import shutil
from importlib.metadata import version
from pathlib import Path

import hdcnn_core
from hdcnn_core.deploy.package import Package

DATA, CODE, LOADER = "model", "code", "hdsweep_loader"
NEEDED = ("beautifulsoup4", "mlflow", "numpy", "pandas", "pillow", "pyarrow", "safetensors")
"""What loading imports, besides the libraries that the model's description names."""


def write_model(folder: Path, package: Package, run_id: str, model_id: str) -> None:
    """Write the model with a copy of `hdcnn_core`, so that serving it needs neither this package nor Ray."""
    from mlflow.models import Model, ModelSignature  # only after `open_client` has stopped telemetry
    from mlflow.pyfunc import add_to_model
    from mlflow.types import ColSpec, Schema

    package.write(folder / DATA)
    core = Path(hdcnn_core.__file__).parent
    shutil.copytree(core, folder / CODE / core.name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copyfile(Path(__file__).with_name("loader.py"), folder / CODE / f"{LOADER}.py")
    _write_environments(folder, {name: version(name) for name in NEEDED} | package.description.libraries)

    signature = ModelSignature(
        Schema([ColSpec("binary", "image")]),
        Schema([ColSpec("string", "label"), ColSpec("double", "probability")]),
    )
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    model = Model(run_id=run_id, signature=signature, model_id=model_id, model_size_bytes=size)
    add_to_model(model, LOADER, DATA, CODE, conda_env="conda.yaml", python_env="python_env.yaml")
    model.save(folder / "MLmodel")


def _write_environments(folder: Path, libraries: dict[str, str]) -> None:
    pins = [f"{name}=={number.partition('+')[0]}" for name, number in libraries.items()]  # PyPI has no +cpu
    python = platform.python_version()
    pip = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    conda = {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": pins}]}
    (folder / "requirements.txt").write_text("\n".join(pins) + "\n")
    (folder / "python_env.yaml").write_text(json.dumps(pip, indent=1))  # JSON is YAML too
    (folder / "conda.yaml").write_text(json.dumps(conda, indent=1))
