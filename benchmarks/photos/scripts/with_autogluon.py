"""AutoGluon's MultiModalPredictor, given a table of image paths and labels and a time limit.

Its `time_limit` covers only the training loop. So start-up, one last validation and the test prediction are
subtracted from the time allowed. Averaging its best checkpoints can still take it past that time.
"""

import math
import time
from functools import partial

import pandas as pd
import timm
from autogluon.core.utils import default_holdout_frac
from autogluon.multimodal import MultiModalPredictor
from autogluon.multimodal.models import timm_image
from task import Task, label


def settings(task):
    """Return the arguments of `fit` that choose the backbone."""
    if task.variant != "winner":
        return {"presets": "medium_quality"} if task.variant == "medium" else {}
    if sized := task.size_argument():
        # AutoGluon has no setting for a ViT's size, and would run DINOv2 at 518 pixels.
        overlay = {"input_size": (3, task.size, task.size)}
        timm_image.create_model = partial(timm.create_model, **sized, pretrained_cfg_overlay=overlay)
    chosen = {"checkpoint_name": task.backbone, "image_size": task.size}
    return {"hyperparameters": {f"model.timm_image.{name}": value for name, value in chosen.items()}}


def main(task):
    train = pd.DataFrame({"image": map(str, task.train), "label": map(label, task.train)})
    validation = default_holdout_frac(len(train)) * len(train)
    net = timm.create_model(task.backbone, num_classes=0, **task.size_argument())
    limit = math.ceil(task.training_seconds(net, len(task.test) + validation))
    # Class names that are numbers could otherwise be taken for a regression target.
    predictor = MultiModalPredictor(
        label="label", problem_type="multiclass", path="model", enable_progress_bar=False
    )
    predictor.fit(train, time_limit=limit, **settings(task))
    fitted = time.time()
    predicted = predictor.predict(pd.DataFrame({"image": map(str, task.test)}))
    note = f"time_limit {limit} s, test prediction {time.time() - fitted:.0f} s"
    task.report(predicted, "autogluon.multimodal", note)


if __name__ == "__main__":
    main(Task())
