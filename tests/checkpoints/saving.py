"""Saves with real torch, as if from a GPU, and compares what loads."""

from contextlib import contextmanager
from unittest import mock

import torch
from torch import nn

from accel_doctor.checkpoints.reader import Reading
from accel_doctor.checkpoints.rewrite import write_copy
from accel_doctor.checkpoints.summary import summarise
from tests.support.files import no_gpu, saved


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.bn, self.head = nn.Embedding(5, 4), nn.BatchNorm1d(4), nn.Linear(4, 5)
        self.head.weight = self.embed.weight
        self.submodule = nn.Linear(4, 4).to(torch.bfloat16)


@contextmanager
def tagged(tag):
    registry = [(0, lambda storage: tag, lambda *_: None), *torch.serialization._package_registry]
    with mock.patch.object(torch.serialization, "_package_registry", registry):
        yield


def save(value, path, tag="cpu", **options):
    with tagged(tag):
        torch.save(value, path, **options)
    return path


def prefixed(module, *segments):
    """The state dict of a module inside wrappers with these child names."""
    for segment in reversed(segments):
        inner, module = module, nn.Module()
        module.add_module(segment, inner)
    return module.state_dict()


def inspect(path):
    return saved(no_gpu(), **summarise(Reading(str(path)))).diagnose()


def rewritten(path, keep_keys=False):
    copy = path.with_name("copy" + path.suffix)
    write_copy(Reading(str(path)), str(copy), keep_keys, lambda done: None)
    return copy


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, torch.Tensor):
        assert actual.dtype == expected.dtype and torch.equal(actual, expected)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert getattr(actual, "_metadata", None) == getattr(expected, "_metadata", None)
        assert_same(list(actual.values()), list(expected.values()))
    elif isinstance(expected, (list, tuple)):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected):
            assert_same(*pair)
    else:
        assert actual == expected
