"""Any plain timm ViT converts, resumes and loads; anything else is refused before any work."""

import json
import shutil
import subprocess
import sys

import pytest
import timm
import torch
from helpers import LEAVES_NO_THREADS, close, same_weights
from timm.models.vision_transformer import VisionTransformer

from saccade_nb import convert_vit, embed, load_model, predict, sample_picture
from saccade_nb.cli import main
from saccade_nb.inputs.images import DATA
from saccade_nb.vit.model import with_attention
from saccade_nb.vit.sources import copy_of

SMALL = {"img_size": 32, "patch_size": 8, "embed_dim": 16, "depth": 2, "num_heads": 2}
KINDS = {
    "a class token": {},
    "pooling": {"class_token": False, "global_pool": "avg"},
    "pooling beside a class token": {"global_pool": "avg", "fc_norm": False},
    "registers": {"reg_tokens": 4, "no_embed_class": True},
    "registers with positions": {"reg_tokens": 2},
    "layer scale and no head": {"init_values": 0.5, "num_classes": 0},
    "patches of 7": {"img_size": 35, "patch_size": 7, "qkv_bias": False},
    "like CLIP": {"pre_norm": True, "act_layer": "quick_gelu"},
    "grey": {"in_chans": 1},
}
QUICK = {"updates": 10, "batch_size": 4, "progress": False}


def vit(seed=0, **options):
    torch.manual_seed(seed)
    model = VisionTransformer(**SMALL | {"num_classes": 7} | options).eval()
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return model


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unlabelled")
    for file in sorted((DATA / "flowers_mini" / "train").glob("*/*"))[::10]:
        shutil.copy(file, folder)
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_plain_vit_converts_and_keeps_its_teacher(kind, unlabelled, tmp_path):
    teacher = vit(**KINDS[kind])
    before = {key: weight.clone() for key, weight in teacher.state_dict().items()}
    model = convert_vit(teacher, unlabelled, tmp_path, **QUICK)
    assert all(torch.equal(weight, before[key]) for key, weight in teacher.state_dict().items())
    images = torch.randn(2, model.in_chans, *teacher.patch_embed.img_size)
    *_, last = with_attention(loaded := load_model(tmp_path), images)
    close(loaded.head(loaded.pooled(last.tokens)), teacher(images))
    assert same_weights(loaded, model) and loaded.task == model.task
    assert embed(loaded, sample_picture("cat")).shape == (1, 16)
    assert "plain" in model.agreement.rows and len(model.agreement.rows) == 3
    assert repr(model.agreement).splitlines()[-1] in (tmp_path / "README.md").read_text()


def test_teaching_brings_the_student_nearer(unlabelled):
    scores = [
        convert_vit(vit(), unlabelled, **QUICK | changes).agreement.rows["plain"]
        for changes in [{"lr": 0.0, "bands": []}, {"updates": 80, "lr": 2e-2, "bands": []}]
    ]
    assert 1 - scores[1]["cosine"] < 0.5 * (1 - scores[0]["cosine"])


@pytest.mark.parametrize("updates", [1, 4, 9])
def test_it_resumes_in_any_stage(updates, unlabelled, tmp_path, monkeypatch):
    from saccade_nb.training.learner import Learner

    step, calls = Learner.step, []

    def failing(*arguments):
        calls.append(None)
        if len(calls) == updates + 1:
            raise KeyboardInterrupt
        step(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "step", failing)
        convert_vit(vit(), unlabelled, tmp_path, checkpoint_minutes=0.0, **QUICK)
    with pytest.raises(FileNotFoundError):
        load_model(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "step", failing)
        resumed = convert_vit(vit(), unlabelled, tmp_path, **QUICK)
    assert len(calls) == 11 and same_weights(resumed, convert_vit(vit(), unlabelled, **QUICK))
    assert same_weights(convert_vit(vit(), unlabelled, tmp_path, **QUICK), resumed)


def test_nothing_in_the_folder_is_lost(unlabelled, tmp_path):
    model = convert_vit(vit(), unlabelled, tmp_path / "run", **QUICK)
    (tmp_path / "run" / "README.md").write_text("mine")
    for teacher, changes in [(vit(1), {}), (vit(), {"updates": 20}), (vit(), {"bands": []})]:
        with pytest.raises(FileExistsError):
            convert_vit(teacher, unlabelled, tmp_path / "run", **QUICK | changes)
    convert_vit(vit(), unlabelled, tmp_path / "run", **QUICK)
    assert same_weights(load_model(tmp_path / "run"), model)
    assert (tmp_path / "run" / "README.md").read_text() == "mine"
    with pytest.raises(FileExistsError, match="not empty"):
        convert_vit(vit(), unlabelled, tmp_path, **QUICK)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("resnet18", "it is a ResNet"),
        ("swin_tiny_patch4_window7_224", "SwinTransformer"),
        ("deit_tiny_distilled_patch16_224", "VisionTransformerDistilled"),
        ("vit_tiny_r_s16_p8_224", "HybridEmbed"),
        ("vit_base_patch16_siglip_224", "pools by 'map'"),
        ("vit_giant_patch14_dinov2", "MLP"),
        ("no_such_model", "could not load"),
    ],
)
def test_a_model_that_cannot_be_converted_is_refused_by_name(
    name, cause, unlabelled, tmp_path, monkeypatch
):
    create = timm.create_model

    def offline(name, pretrained=False):
        assert not pretrained
        return create(name)

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(ValueError, match=cause) as refusal:
        convert_vit(name, unlabelled, tmp_path / "run")
    assert name in str(refusal.value) and not (tmp_path / "run").exists()


def test_a_vit_that_was_changed_is_refused():
    with pytest.raises(ValueError, match="norms inside"):
        copy_of(vit(qk_norm=True))
    teacher = vit()
    teacher.blocks[1].register_forward_hook(lambda *call: -call[2])
    with pytest.raises(ValueError, match="does not compute what a plain ViT would"):
        copy_of(teacher)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epochs": 3}, "give its length in updates"),
        ({"distill": 0.5}, "does not apply"),
        ({"task": {"mixup": 0.5}}, "does not apply"),
        ({"bands": [0.5]}, "must rise"),
        ({"model_args": {"dim": 8}}, "model argument"),
        ({"updtaes": 3}, "did you mean 'updates'"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(changes, message, unlabelled, tmp_path):
    with pytest.raises(ValueError, match=message):
        convert_vit(vit(), unlabelled, tmp_path / "run", **changes)
    assert not (tmp_path / "run").exists()


def test_the_command(unlabelled, tmp_path, monkeypatch, capsys):
    photos = shutil.copytree(unlabelled, tmp_path / "photos")
    (photos / "broken.jpg").write_bytes(b"")
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: vit())
    options = ["--data", str(photos), "--out", str(tmp_path / "run"), "updates=10"]
    assert main(["convert", "a_vit", *options]) == 0
    assert "Agreement with the teacher on 4 held-out photos" in capsys.readouterr().out
    assert len(predict(tmp_path / "run", sample_picture("cat"), stop_at=1).sizes) == 2
    assert main(["convert", "a_vit", "--data", str(tmp_path / "none"), "--out", "x"]) == 1


@pytest.mark.full
def test_two_processes_convert_and_then_fine_tune(unlabelled, tmp_path):
    torch.save(vit(), tmp_path / "vit.pt")
    (tmp_path / "job.py").write_text(
        f"{LEAVES_NO_THREADS}import torch\nfrom saccade_nb import convert_vit, train\n"
        "teacher = torch.load('vit.pt', weights_only=False)\n"
        f"convert_vit(teacher, {str(unlabelled)!r}, 'run', **{QUICK})\n"
        "train('fine_tune', 'flowers_mini', 'tuned', init='run', epochs=1)\n"
    )
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    subprocess.run([*launch, "job.py"], cwd=tmp_path, check=True, timeout=600)
    assert json.loads((tmp_path / "tuned" / "metrics.jsonl").read_text())["top1"] > 0.2
