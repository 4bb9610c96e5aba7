"""fastai as in its quick start: `Resize`, `vision_learner` with ResNet-34, and `fine_tune`.

It chooses nothing by validation, so it trains on every training image.
"""

import time

import timm
import torchvision
from fastai.vision import all as fastai
from task import Task, label

MAX_EPOCHS = 1000


class FitToTime(fastai.Callback):
    """Runs `fine_tune`'s schedules by the clock, so that they end on time, even within an epoch.

    The frozen epoch gets at most half of the time, and the unfrozen epochs get the rest.
    """

    def __init__(self, seconds):
        self.deadline, self.epochs_done = time.time() + seconds, []

    def before_fit(self):
        self.began = time.time()
        self.allowed = max(self.deadline - self.began, 1e-3) / (1 if self.epochs_done else 2)
        self.epochs_done.append(0)

    def before_batch(self):
        by_clock = (time.time() - self.began) / self.allowed
        if by_clock >= 1:
            raise fastai.CancelFitException
        self.learn.pct_train = max(by_clock, self.epochs_done[-1] / self.n_epoch)

    def after_batch(self):
        self.epochs_done[-1] = self.epoch + (self.iter + 1) / self.n_iter


def learner(task, loaders):
    if task.variant == "winner":
        return fastai.vision_learner(loaders, task.backbone, **task.size_argument())

    def resnet34(pretrained):
        """Return torchvision's net, with its weights from timm's copy, which has the same names."""
        net = torchvision.models.resnet34()
        net.load_state_dict(timm.create_model(task.backbone, pretrained=pretrained).state_dict())
        return net

    known = fastai.model_meta[torchvision.models.resnet34]
    fastai.model_meta[resnet34] = {name: value for name, value in known.items() if name != "weights"}
    return fastai.vision_learner(loaders, resnet34)


def main(task):
    fastai.set_seed(0)
    loaders = fastai.ImageDataLoaders.from_path_func(
        ".", task.train, label, valid_pct=0, item_tfms=fastai.Resize(task.size), bs=min(64, len(task.train))
    )
    learn = learner(task, loaders)
    clock = FitToTime(task.training_seconds(learn.model.to(loaders.device), len(task.test)))
    with learn.no_bar():
        learn.fine_tune(MAX_EPOCHS, cbs=clock)
        fitted = time.time()
        scores, _ = learn.get_preds(dl=loaders.test_dl(task.test))
    epochs = "{:.2f} frozen and {:.2f} unfrozen epochs".format(*clock.epochs_done)
    note = f"{epochs}, test prediction {time.time() - fitted:.0f} s"
    task.report([loaders.vocab[index] for index in scores.argmax(1).tolist()], "fastai", note)


if __name__ == "__main__":
    main(Task())
