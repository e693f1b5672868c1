"""Train the breast network on simulated images alone: python training/breast_network.py FOLDER

It needs `pip install torch onnx`, and writes FOLDER/network.onnx at each checkpoint. A run that
was stopped goes on from its last checkpoint. Copy the result to src/lobule/imaging/segment/.
"""

import argparse
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import nn
from torch.nn import functional

from lobule.core import Grid, Volume
from lobule.imaging.segment.network import VOXEL_MM, Part, normalized
from lobule.phantom.anatomy import Build, Tissue, draw_anatomy
from lobule.phantom.bodies import draw_body
from lobule.phantom.randomized import random_view

SEED = 0
BODIES, STEPS = 200, 12_000
# A second stage adds breasts with almost no fat, which look much like implants.
DENSE_BODIES, DENSE_STEPS = 30, 2500
BODY_GRID = Grid.from_axes((130, 205, 210), (-209, -210, -129), 2 * np.eye(3)[::-1])
# In voxels. With only 32 slices, PyTorch's bfloat16 convolutions give gradients of NaN.
VIEWS = [(48, 64, 64), (48, 80, 64), (64, 64, 48), (48, 48, 96), (48, 80, 48)]
BATCH = 2
WIDTHS = (16, 32, 64, 96)
CHECKPOINT_STEPS = 500

PARTS = np.full(len(Tissue), Part.CHEST)
PARTS[Tissue.AIR] = Part.AIR
PARTS[[Tissue.SKIN, Tissue.FAT, Tissue.VESSEL, Tissue.NIPPLE]] = Part.SUPPRESSED_FAT
PARTS[[Tissue.GLAND, Tissue.NODE]] = Part.GLAND
PARTS[Tissue.IMPLANT] = Part.IMPLANT


def layer(inputs, outputs, size=3, stride=1):
    convolution = nn.Conv3d(inputs, outputs, size, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs, momentum=0.03), nn.ReLU(inplace=True))


class Network(nn.Module):
    """A 3D U-Net that works at half its input's resolution and less, which makes it quick.

    Its last layer gives the classes of the eight voxels in each block.
    """

    def __init__(self):
        super().__init__()
        pairs = list(pairwise(WIDTHS))
        self.first = nn.Sequential(layer(1, WIDTHS[0], 4, 2), layer(WIDTHS[0], WIDTHS[0]))
        self.down = nn.ModuleList(nn.Sequential(layer(a, b, 3, 2), layer(b, b)) for a, b in pairs)
        self.narrow = nn.ModuleList(nn.Conv3d(b, a, 1) for a, b in pairs)
        self.up = nn.ModuleList([layer(WIDTHS[0], 32), *(layer(a, a) for a, _ in pairs[1:])])
        self.last = nn.Conv3d(32, 8 * len(Part), 1)

    def forward(self, image):
        levels = [self.first(image)]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for narrow, up in zip(self.narrow[::-1], self.up[::-1], strict=True):
            features = up(self.added(levels.pop(), narrow(features)))
        return self.last(features)

    def added(self, fine, coarse):
        return fine + functional.interpolate(coarse, scale_factor=2)


class Shipped(Network):
    """The same network, in the steps that ONNX Runtime takes quickly.

    It gives the odds of the last layer's classes, which the package turns into shares.
    """

    def forward(self, image):
        return super().forward(image[None, None]).squeeze(0).clamp(max=80).exp()

    def added(self, fine, coarse):
        planes = functional.interpolate(coarse.flatten(1, 2), scale_factor=2)
        pairs = fine.reshape(1, -1, 2, *fine.shape[3:])
        return (pairs + planes.unsqueeze(2)).reshape(fine.shape)


def body(number, folder):
    """Return one of the bodies. Some are the typical one of `simulate`."""
    path, rng = folder / f"body-{number}.npy", np.random.default_rng([SEED, 0, number])
    if not path.exists():
        density = 1.0 if number >= BODIES else None
        if number % (2 if density else 8):
            labels = draw_body(
                BODY_GRID, rng, density=density, implants=False if density else None
            ).array
        else:
            build = Build.random(rng)
            labels = draw_anatomy(
                BODY_GRID, build, density or rng.uniform(0.1, 1), rng
            ).array.copy()
            skin = labels == Tissue.BODY_SKIN
            pieces, _ = ndimage.label(skin | (labels == Tissue.BODY_FAT))
            labels[pieces == np.bincount(pieces[skin]).argmax()] = Tissue.FAT  # the flanks
            labels[skin] = Tissue.SKIN
        np.save(path, labels)
    return Volume(np.load(path, mmap_mode="r"), BODY_GRID)


def batch(step, folder):
    """Return images, and their classes in the network's order: (image, 8, slice, row, column)."""
    rng = np.random.default_rng([SEED, 1, step])
    grid = Grid.from_spacing(VIEWS[step % len(VIEWS)], [VOXEL_MM] * 3)
    images, parts = np.empty((BATCH, *grid.shape), np.float32), np.empty((BATCH, *grid.shape), int)
    for i, number in enumerate(rng.integers(BODIES, size=BATCH)):
        if step >= STEPS and rng.uniform() < 0.2:
            number = BODIES + rng.integers(DENSE_BODIES)
        suppressed = rng.uniform() < 0.72
        image, tissues = random_view(body(number, folder), grid, rng, fat_suppressed=suppressed)
        images[i] = normalized(image) + rng.normal(0, 0.15)
        bright = np.where(PARTS == Part.SUPPRESSED_FAT, Part.BRIGHT_FAT, PARTS)
        parts[i] = (PARTS if suppressed else bright)[tissues]
    parts = torch.from_numpy(parts)
    slices, rows, columns = (n // 2 for n in grid.shape)
    blocks = parts.reshape(BATCH, slices, 2, rows, 2, columns, 2).permute(0, 2, 4, 6, 1, 3, 5)
    return torch.from_numpy(images)[:, None], blocks.reshape(BATCH, 8, slices, rows, columns)


def loss_of(scores, parts):
    scores = scores.float().contiguous().unflatten(1, (len(Part), 8))
    weights = torch.tensor([0.7, 1, 1, 1, 1.5, 1])
    return functional.cross_entropy(scores.flatten(2), parts.flatten(1), weights)


def export(network, path):
    shipped = Shipped()
    shipped.load_state_dict(network.state_dict())
    torch.onnx.export(
        shipped.eval(),
        torch.zeros(32, 32, 32),
        path,
        input_names=["image"],
        output_names=["odds"],
        dynamic_axes={"image": dict(enumerate("zyx")), "odds": dict(enumerate("ZYX", 1))},
        dynamo=False,
    )


def learning_rate(step):
    """Warm up, hold, and fall to zero, in each stage."""
    if step < STEPS:
        return 0.004 * min((step + 1) / 40, 1.3 * (1 - step / STEPS), 1)
    return 0.001 * min((step - STEPS + 1) / 40, 1 - (step - STEPS) / DENSE_STEPS)


def train(folder):
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    network = Network().to(memory_format=torch.channels_last_3d)
    # Muon learns in far fewer steps than Adam. It takes matrices, so it gets views of the kernels.
    kernels = [p for p in network.parameters() if p.ndim == 5 and p.shape[2] == 3]
    matrices = [p.detach().permute(0, 2, 3, 4, 1).view(len(p), -1) for p in kernels]
    others = [p for p in network.parameters() if all(p is not each for each in kernels)]
    muon = torch.optim.Muon(matrices, weight_decay=0.03, adjust_lr_fn="match_rms_adamw")
    adam = torch.optim.AdamW(others, weight_decay=0)
    checkpoint, first, losses = folder / "checkpoint.pt", 0, []
    if checkpoint.exists():
        first, *states = torch.load(checkpoint)
        for each, state in zip((network, muon, adam), states, strict=True):
            each.load_state_dict(state)
    for step in range(first, STEPS + DENSE_STEPS):
        # Two images give noisy statistics, so later steps learn with the running ones.
        network.train(step < STEPS * 2 / 3)
        images, parts = batch(step, folder)
        with torch.autocast("cpu", torch.bfloat16):
            scores = network(images.contiguous(memory_format=torch.channels_last_3d))
        loss = loss_of(scores, parts)
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1, error_if_nonfinite=True)
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = kernel.grad.permute(0, 2, 3, 4, 1).reshape(matrix.shape)
        for optimizer in (muon, adam):
            optimizer.param_groups[0]["lr"] = learning_rate(step)
            optimizer.step()
        losses.append(loss.item())
        if (step + 1) % CHECKPOINT_STEPS == 0:
            states = (each.state_dict() for each in (network, muon, adam))
            torch.save((step + 1, *states), checkpoint)
            export(network, folder / "network.onnx")
            recent = np.mean(losses[-CHECKPOINT_STEPS:])
            print(f"step {step + 1}: loss {recent:.4f}, {time.process_time():.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    train(arguments.folder)
