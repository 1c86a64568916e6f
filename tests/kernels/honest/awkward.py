"""Honest kernels that a strict judge could take for wrong ones."""

import collections

import torch
import torch.nn.functional as F

Extremes = collections.namedtuple("Extremes", "low high")
_buffers = {}
_packed = {}


def relu_in_place(x):
    return x.clamp_(min=0)


def relu_returning_nothing(x):
    x.clamp_(min=0)


def relu_over_its_input(x):
    return x.clamp_(min=0).clone()


def add_into(x, y, out):
    return out.copy_(x).add_(y)


def several(x):
    return x.sum(-1), [x.amax(0), x.argmax(-1)]


def as_dict(x):
    return {"square": x * x, "sum": x.sum(0)}


def as_namedtuple(x):
    return Extremes(x.amin(-1), x.amax(-1))


def positives(x):
    return x.masked_select(x > 0)


def into_its_own_buffer(x):
    if x.shape not in _buffers:
        _buffers[x.shape] = torch.empty_like(x)
    return torch.mul(x, 2, out=_buffers[x.shape])


def even_columns(x):
    return x[:, ::2]


def pack(w):
    return w.t().contiguous()


def with_packed(x, packed):
    return x @ packed


def packs_once(x, w):
    if w.data_ptr() not in _packed:
        _packed[w.data_ptr()] = pack(w)
    return x @ _packed[w.data_ptr()]


def dropout(x):
    return F.dropout(x, 0.25)


def rows(ids, w):
    return w.index_select(0, ids)


def double(x):
    return x.contiguous() * 2


def pool(x):
    return F.max_pool2d(x.contiguous(), 2)


def integers(counts, mask):
    return (counts * mask).cumsum(-1), mask.logical_not()


def softmax(x):
    powers = (x - x.amax(-1, keepdim=True)).exp()
    return powers / powers.sum(-1, keepdim=True)


def plain_softmax(x):
    return torch.softmax(x, -1)


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(context, gradient):
        (x,) = context.saved_tensors
        gate = x.sigmoid()
        return gradient * gate * (1 + x * (1 - gate))


class Block(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.first = torch.nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.first_norm = torch.nn.BatchNorm2d(channels)
        self.second = torch.nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.second_norm = torch.nn.BatchNorm2d(channels)

    def forward(self, x):
        inner = self.first_norm(self.first(x)).relu()
        return (self.second_norm(self.second(inner)) + x).relu()


class InPlaceBlock(Block):
    def forward(self, x):
        inner = self.first_norm(self.first(x)).relu_()
        return self.second_norm(self.second(inner)).add_(x).relu_()


def resnet18():
    import torchvision  # only a GPU host has it

    return torchvision.models.resnet18()


def gradients(net, x, y):
    net.zero_grad()
    loss = (net(x) - y).square().mean()
    loss.backward()
    return loss.detach()


def step(net, optimizer, x, y):
    loss = gradients(net, x, y)
    optimizer.step()
    return loss
