"""Any of our back-propagation recipes in PyTorch, in its fastest form on a CPU.

The data is in memory, maps are channels-last, the optimizers are fused, and pooling comes before
the activation as it does in our engine.
"""

import argparse
import json
import math
import time

import torch
from torch import nn
from torch.nn import functional

import mnistnn
from mnistnn.model import layer_specs as spec
from mnistnn.model.recipe import Augment
from mnistnn.nn.schedules import lr_factor


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Patches(nn.Module):
    """Gives tokens as (batch, tokens, features)."""

    def __init__(self, size, units):
        super().__init__()
        self.size = size
        self.dense = nn.Linear(size * size, units, bias=False)
        self.positions = nn.Parameter(torch.randn(1, (28 // size) ** 2, units) * units**-0.5)

    def forward(self, x):
        squares = x.unfold(2, self.size, self.size).unfold(3, self.size, self.size)
        return self.dense(squares.reshape(len(x), -1, self.size**2)) + self.positions


class Attention(nn.Module):
    def __init__(self, features, heads):
        super().__init__()
        self.heads = heads
        self.query_key_value = nn.Linear(features, 3 * features, bias=False)
        self.output = nn.Linear(features, features, bias=False)

    def forward(self, x):
        q, k, v = self.query_key_value(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return self.output(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


def modules_for(layer, x):
    match layer:
        case spec.Patches():
            return [Patches(layer.size, layer.units)]
        case spec.Attention():
            return [Attention(x.shape[-1], layer.heads)]
        case spec.LayerNorm():
            return [nn.LayerNorm(x.shape[-1])]
        case spec.Dense() if x.ndim == 3 and layer.units:
            return [nn.Linear(x.shape[-1], layer.units)]
        case spec.Conv():
            return [nn.Conv2d(x.shape[1], layer.filters, layer.kernel, layer.stride, layer.padding, bias=layer.bias)]
        case spec.Dense():
            return [nn.Flatten(), nn.Linear(x[0].numel(), layer.units or 10)]
        case spec.MaxPool():
            return [nn.MaxPool2d(layer.window)]
        case spec.AvgPool():
            return [nn.AvgPool2d(x.shape[2:] if layer.window == "global" else layer.window)]
        case spec.BatchNorm():
            return [(nn.BatchNorm2d if x.ndim == 4 else nn.BatchNorm1d)(x.shape[1])]
        case spec.Residual():
            return [Residual(*sequence(layer.layers, x))]
        case spec.Dropout():
            return [nn.Dropout(layer.rate)]
    return [{"relu": nn.ReLU(inplace=True), "sigmoid": nn.Sigmoid(), "tanh": nn.Tanh(), "gelu": nn.GELU()}[layer.kind]]


def sequence(specs, x):
    modules = []
    for layer in specs:
        new = modules_for(layer, x)
        x = nn.Sequential(*new)(x).detach()
        early = isinstance(layer, spec.MaxPool) and isinstance(modules[-1], nn.ReLU | nn.Tanh)
        modules[len(modules) - early : len(modules) - early] = new
    return modules


def build(recipe):
    network = nn.Sequential(*sequence(recipe.layers, torch.zeros(2, 1, 28, 28)))
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.normal_(module.weight, std=module.weight[0].numel() ** -0.5)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
    return network.to(memory_format=torch.channels_last)


class Muon(torch.optim.Optimizer):
    """torch.optim.Muon takes no filters and computes in bfloat16, which most CPUs only emulate."""

    def __init__(self, parameters, lr, momentum, decay):
        super().__init__(parameters, {"lr": lr, "momentum": momentum, "decay": decay})

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for weight in group["params"]:
            if not (state := self.state[weight]):
                state["velocity"] = torch.zeros_like(weight)
            velocity = state["velocity"].mul_(group["momentum"]).add_(weight.grad)
            x = weight.grad.add(velocity, alpha=group["momentum"]).reshape(len(weight), -1)
            tall = x.shape[0] > x.shape[1]
            size = math.sqrt(max(1, x.shape[0] / x.shape[1]))
            x = (x.T if tall else x) / (x.norm() + 1e-12)
            for _ in range(3):
                gram = x @ x.T
                x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            weight.mul_(1 - group["lr"] * group["decay"])
            weight.sub_((x.T if tall else x).reshape(weight.shape), alpha=group["lr"] * size)


def make_optimizers(network, recipe):
    settings, parameters = recipe.optimizer, list(network.parameters())
    if settings.type == "sgd":
        return [torch.optim.SGD(parameters, recipe.lr, settings.momentum, weight_decay=settings.decay, fused=True)]
    hidden = [each for each in parameters[:-2] if each.ndim in (2, 4) and settings.type == "muon"]
    rest = [each for each in parameters if not any(each is other for other in hidden)]
    rate, betas = settings.adam_lr if hidden else recipe.lr, (settings.momentum, settings.beta2)
    adam = torch.optim.AdamW(rest, rate, betas, weight_decay=settings.decay, fused=True)
    return [adam, Muon(hidden, recipe.lr, settings.momentum, settings.decay)] if hidden else [adam]


def distort(images, settings):
    turn, tall, wide, slant, down, right = torch.rand(6, len(images)) * 2 - 1
    cos, sin = (function(turn * math.radians(settings.rotate)) for function in (torch.cos, torch.sin))
    tall, wide, slant = 1 + tall * settings.scale, 1 + wide * settings.scale, slant * settings.shear
    across = torch.stack([(cos + slant * sin) / wide, (slant * cos - sin) / wide, right * settings.shift / 14], 1)
    along = torch.stack([sin / tall, cos / tall, down * settings.shift / 14], 1)
    grid = functional.affine_grid(torch.stack([across, along], 1), images.shape, align_corners=False)
    if settings.elastic:
        knots = torch.randn(len(images), 2, 5, 5) * settings.elastic / 14
        grid += functional.interpolate(knots, 28, mode="bilinear", align_corners=True).permute(0, 2, 3, 1)
    return functional.grid_sample(images, grid, align_corners=False)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--config", required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--samples", type=int)
    parser.add_argument("--bfloat16", action="store_true")
    arguments = parser.parse_args()
    torch.manual_seed(arguments.seed)
    recipe, data = mnistnn.load_recipe(arguments.config), mnistnn.load_data("mnist")
    images, test_images = (torch.from_numpy(split.images)[:, None] for split in (data.train, data.test))
    labels = torch.from_numpy(data.train.labels).long()
    offset = recipe.input.offset - recipe.input.subtract_mean * recipe.input.scale * images[::12].float().mean(0)
    network = build(recipe)
    optimizers = make_optimizers(network, recipe)
    rates = [optimizer.param_groups[0]["lr"] for optimizer in optimizers]

    def forward(pixels):
        with torch.autocast("cpu", torch.bfloat16, enabled=arguments.bfloat16):
            return network(torch.add(offset, pixels, alpha=recipe.input.scale).to(memory_format=torch.channels_last))

    def loss(outputs, wanted, reduction):
        return functional.cross_entropy(outputs, wanted, reduction=reduction, label_smoothing=recipe.loss.smoothing)

    began, done, length = time.perf_counter(), 0, arguments.samples or recipe.epochs * len(images)
    while done < length:
        for batch in torch.randperm(len(images))[: length - done].split(recipe.batch_size):
            share = lr_factor((done + len(batch) / 2) / length, recipe.schedule.type, recipe.schedule.warmup)
            done += len(batch)
            pixels, wanted = images[batch].float(), labels[batch]
            if recipe.augment != Augment():
                pixels = distort(pixels, recipe.augment)
            if recipe.hardest < 1:
                network.eval()
                with torch.no_grad():
                    outputs = forward(pixels)
                network.train()
                count = max(math.ceil(len(batch) * recipe.hardest), 4 * int((outputs.argmax(1) != wanted).sum()))
                hardest = loss(outputs, wanted, "none").topk(min(count, len(batch))).indices
                pixels, wanted = pixels[hardest], wanted[hardest]
            (loss(forward(pixels), wanted, "sum") / recipe.batch_size).backward()
            for optimizer, rate in zip(optimizers, rates, strict=True):
                optimizer.param_groups[0]["lr"] = rate * share
                optimizer.step()
                optimizer.zero_grad()
    seconds = time.perf_counter() - began

    network.eval()
    with torch.inference_mode():
        answers = torch.cat([forward(part.float()).argmax(1) for part in test_images.split(256)])
    print(json.dumps({"seconds": seconds, "performance": (answers.numpy() == data.test.labels).mean()}))


if __name__ == "__main__":
    main()
