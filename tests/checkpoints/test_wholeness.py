"""Restarted downloads, checksums, folders and other formats. Real torch is the oracle."""

import argparse
import json
import shutil

import joblib
import numpy
import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp

from tests.checkpoints.saving import inspect, rewritten, save
from tests.e2e.rig import doctor, report_of

pytestmark = pytest.mark.filterwarnings("ignore")
CORRUPT = "checkpoint.corrupt"
STATE = {f"w{n}": torch.arange(5000.0) + n for n in range(4)}
LEGACY = {"_use_new_zipfile_serialization": False}


def check(*arguments):
    return report_of(doctor("checkpoint", "--json", *arguments))


def loads_right(load):
    try:
        loaded = load()
    except (Exception, dcp.CheckpointException):
        return False
    return all(torch.equal(loaded[key], STATE[key]) for key in STATE)


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0xFF
    path.write_bytes(data)


@pytest.mark.parametrize("options", [{}, LEGACY], ids=["zip", "legacy"])
def test_a_restarted_download_is_corrupt_wherever_torch_cannot_load_it(options, tmp_path):
    path = save(STATE, tmp_path / "a.pt", **options)
    whole, verdicts = path.read_bytes(), set()
    for cut in [*range(0, len(whole) - 2000, 3001), len(whole) - 10, len(whole)]:
        path.write_bytes(whole[:cut] + whole)
        works = loads_right(lambda: torch.load(path, weights_only=False))
        assert (cut, CORRUPT in inspect(path).ids) == (cut, not works)
        verdicts.add(works)
    assert verdicts == {True, False}


def test_only_verify_finds_damaged_tensor_bytes(tmp_path):
    path = save(STATE, tmp_path / "a.pt", "cuda:0")
    copy = rewritten(path)
    assert check("--verify", copy).outcome(CORRUPT) == "passed"
    flip(copy, 30_000)
    assert not loads_right(lambda: torch.load(copy))
    assert (check(copy).problems, check("--verify", copy).problems) == ([], [CORRUPT])


def test_verify_does_not_pass_what_has_no_checksums(tmp_path):
    safetensors.torch.save_file(STATE, tmp_path / "a.safetensors")
    torch.serialization.set_crc32_options(False)
    try:
        save(STATE, tmp_path / "b.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    for path in tmp_path.iterdir():
        assert check("--verify", path).outcome(CORRUPT) == "undetermined"


@pytest.fixture
def distributed(tmp_path):
    dcp.save({**STATE, "step": 3}, checkpoint_id=tmp_path / "step", no_dist=True)
    return tmp_path / "step"


def load_distributed(folder):
    state = {**{key: torch.zeros(5000) for key in STATE}, "step": 0}
    dcp.load(state, checkpoint_id=folder, no_dist=True)
    return state


def test_a_distributed_checkpoint_is_read(distributed):
    for path in distributed, distributed / "__0_0.distcp":
        report = check("--verify", path)
        assert (report.problems, report.outcome(CORRUPT)) == ([], "passed")
        assert report["captures"]["checkpoint"]["tensor_bytes"] == 80_000
    flip(distributed / "__0_0.distcp", 10_000)
    assert check("--verify", distributed).problems == [CORRUPT]


def test_a_cut_or_restarted_shard_is_corrupt(distributed, tmp_path):
    shard, alone = distributed / "__0_0.distcp", tmp_path / "__0_0.distcp"
    whole = shard.read_bytes()
    between_values = whole.rindex(b"PK\x05\x06", 0, len(whole) - 22) + 22
    for data in whole[:-1], whole[:30_000], whole[:between_values], whole[:30_000] + whole, b"":
        shard.write_bytes(data), alone.write_bytes(data)
        assert not loads_right(lambda: load_distributed(distributed))
        assert inspect(shard).problems == inspect(distributed / ".metadata").problems == [CORRUPT]
        assert inspect(alone).problems == [CORRUPT] or len(data) == between_values


@pytest.mark.parametrize("lost", [".metadata", "__0_0.distcp"])
def test_a_distributed_checkpoint_that_lacks_a_file(distributed, lost):
    (distributed / lost).unlink()
    assert f"{lost}: it is missing" in check(distributed).text(CORRUPT)


@pytest.fixture
def model(tmp_path):
    """As a trainer saves it, with a second model in a folder of its own."""
    placed = {key: f"model-0000{n + 1}-of-00004.safetensors" for n, key in enumerate(STATE)}
    for key, name in placed.items():
        safetensors.torch.save_file({key: STATE[key]}, tmp_path / name)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": placed}))
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "tokenizer.bin").write_bytes(bytes(range(1, 200)))
    save(argparse.Namespace(lr=1), tmp_path / "training_args.bin")
    (tmp_path / "vae").mkdir()
    save(STATE, tmp_path / "vae/diffusion_pytorch_model.bin")
    return tmp_path


def test_a_whole_model_folder_is_quiet(model):
    report = check(model)
    assert (report.problems, report["captures"]["checkpoint"]["tensor_bytes"]) == ([], 160_000)


@pytest.mark.parametrize("with_index", [True, False])
def test_a_folder_that_lacks_a_shard(model, with_index):
    (model / "model-00003-of-00004.safetensors").unlink()
    if not with_index:
        (model / "model.safetensors.index.json").unlink()
    assert "00003-of-00004.safetensors: it is missing" in check(model).text(CORRUPT)


def test_a_folder_with_a_pointer_for_a_file(model):
    (model / "vae/diffusion_pytorch_model.bin").write_text("version https://git-lfs.github.com/")
    assert "vae/diffusion_pytorch_model.bin: it is a Git LFS" in check(model).text(CORRUPT)


@pytest.mark.parametrize("compress", [0, 3, "gzip", "bz2", "xz", "lzma"])
def test_joblib_is_named_and_not_called_corrupt(compress, tmp_path):
    joblib.dump({"coef": numpy.arange(900.0)}, tmp_path / "model.pkl", compress=compress)
    result = doctor("checkpoint", tmp_path / "model.pkl")
    assert (result.returncode, "joblib" in result.stderr) == (2, True)


def test_a_folder_of_another_format_is_named(model):
    shutil.rmtree(model / "vae"), (model / "vae").mkdir()
    (model / "vae/flax_model.msgpack").write_bytes(bytes(range(1, 200)))
    for path in model / "vae", model / "vae/flax_model.msgpack":
        result = doctor("checkpoint", path)
        assert (result.returncode, "msgpack" in result.stderr) == (2, True)
