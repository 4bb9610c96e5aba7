"""Downloads the weights that the script and the rivals load, so that no download is timed.

python -m benchmarks.photos.weights [timm/NAME ...]
"""

import sys

from huggingface_hub import hf_hub_download, try_to_load_from_cache

SCRIPT = "timm/convnext_tiny.fb_in22k"
AUTOGLUON = "timm/caformer_b36.sail_in22k_ft_in1k"
AUTOGLUON_MEDIUM = "timm/mobilenetv3_large_100.ra_in1k"
FASTAI = "timm/resnet34.tv_in1k"
"""timm's copy of torchvision's ResNet-34 weights."""

FILE = "model.safetensors"


def is_cached(name):
    return isinstance(try_to_load_from_cache(name, FILE), str)


if __name__ == "__main__":
    for name in (SCRIPT, AUTOGLUON, AUTOGLUON_MEDIUM, FASTAI, *sys.argv[1:]):
        try:
            print(hf_hub_download(name, FILE))
        except OSError as error:
            print(f"{name} cannot be downloaded, and its contestant will be skipped: {error}")
