"""The short script: a frozen backbone's pooled features, standardised, and linear discriminant analysis."""

import timm
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from task import Task, label
from torch.utils.data import DataLoader
from torchvision.datasets.folder import pil_loader


class Photos:
    def __init__(self, files, transform):
        self.files, self.transform = files, transform

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        return self.transform(pil_loader(self.files[index]))


def main(task):
    gpu = torch.cuda.is_available()
    device = "cuda" if gpu else "cpu"
    bf16 = torch.cuda.is_bf16_supported(False) if gpu else torch.cpu.get_capabilities().get("avx512_bf16")
    net = timm.create_model(task.backbone, pretrained=True, num_classes=0)
    config = timm.data.resolve_data_config({"img_size": task.size}, model=net)
    transform = timm.data.create_transform(**config)
    net = net.eval().to(device, memory_format=torch.channels_last)

    @torch.inference_mode()
    @torch.autocast(device, torch.bfloat16, enabled=bool(bf16))
    def features(files):
        # On a CPU the net already uses every core, and small batches stay in its caches.
        loader = DataLoader(Photos(files, transform), 128 if gpu else 8, num_workers=task.cores * gpu)
        batches = (images.to(device, memory_format=torch.channels_last) for images in loader)
        return torch.cat([net(images).float().cpu() for images in batches]).numpy()

    classifier = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.2))
    classifier.fit(features(task.train), [label(file) for file in task.train])
    task.report(classifier.predict(features(task.test)), "scikit-learn", "bf16" if bf16 else "float32")


if __name__ == "__main__":
    main(Task())
