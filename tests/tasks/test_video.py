"""Video files, through `predict` and the command."""

import csv
import json
import sys

import av
import pytest
import torch
from helpers import close
from PIL import Image

import saccade_nb as nb
from saccade_nb.cli import main
from saccade_nb.inputs.images import UnreadableImage, read_pixels, stretch
from saccade_nb.inputs.video import frames_of

CAT, CUP = (stretch(read_pixels(nb.sample_picture(n)), 160, 240) for n in ["cat", "coffee"])
CATS, CUPS = {"tabby", "tiger cat", "Egyptian cat"}, {"espresso", "cup"}


def write(file, frames, codec="libx264", turn=0, **options):
    with av.open(file, "w", options=options) as film:
        stream = film.add_stream(codec, 10)
        stream.height, stream.width = frames[0].shape[1:]
        if turn:
            stream.set_display_rotation(turn)
        for frame in frames:
            pixels = frame.permute(1, 2, 0).contiguous().numpy()
            film.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        film.mux(stream.encode())
    return file


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    return write(tmp_path_factory.mktemp("video") / "cut 1.MP4", [CAT] * 5 + [CUP] * 5)


def test_the_state_is_carried_and_a_cut_is_followed(film):
    result, afresh = (nb.predict(None, film, steps=3, carry=carry) for carry in (True, False))
    assert set(result.labels[:5]) <= CATS and set(result.labels[7:]) <= CUPS and not result.error
    assert [row["seconds"] for row in result.rows()] == [i / 10 for i in range(10)]
    frames = [pixels for _, pixels in frames_of(film)]
    reader = nb.Reader(None, frames[0])
    for frame, pixels, alone in zip(result.frames, frames, afresh.frames):
        reader.show(pixels)
        reader.look(), reader.look(), reader.look()
        assert reader.result().label == frame.label
        close(reader.result().boxes[-3:], torch.from_numpy(frame.boxes))
        assert abs(nb.predict(None, pixels, steps=3).confidence - alone.confidence) < 1e-3


@pytest.mark.parametrize("name", ["mambaeye_micro.imagenette", "globalmamba_micro.imagenette"])
def test_every_classifier_takes_a_video(film, name):
    options = {"steps": 8} if "eye" in name else {}
    carried, afresh = (nb.predict(name, film, carry=c, **options).rows() for c in (True, False))
    assert carried[0] == afresh[0] and (carried == afresh) == (not options)


def test_the_command_writes_rows_and_an_animation(film, tmp_path, capsys):
    table, gif, plot = (tmp_path / name for name in ["rows.csv", "looks.gif", "looks.png"])
    words = [
        "predict",
        film,
        "--steps",
        "2",
        "--csv",
        table,
        "--gif",
        gif,
        "--plot",
        plot,
        "--json",
    ]
    assert main([*map(str, words)]) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    rows = list(csv.DictReader(table.open(encoding="utf-8-sig")))
    assert [row["label"] for row in rows] == [line["label"] for line in lines] and len(rows) == 10
    assert Image.open(gif).n_frames == 10 and plot.exists()
    assert main([*map(str, words)]) == 1 and "will not overwrite" in capsys.readouterr().err
    assert main(["predict", str(film), str(nb.sample_picture("cat"))]) == 1


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mkv", {}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.webm", {"codec": "libvpx"}),
    ],
)
def test_a_truncated_file_keeps_the_rows_before_the_damage(tmp_path, capsys, name, options):
    frames = [torch.randint(256, (3, 48, 64), dtype=torch.uint8) for _ in range(30)]
    file, model = write(tmp_path / name, frames, **options), "mambaeye_micro.fashion"
    whole = nb.predict(model, file, steps=2)
    assert len(whole) == 30 and whole.error is None
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    part = nb.predict(model, file, steps=2)
    assert 5 < len(part) < 30 and part.rows()[:-2] == whole.rows()[: len(part) - 2]
    assert f"after {len(part)} frames" in part.error and part.error in repr(part)
    table = tmp_path / "rows.csv"
    assert main(["predict", str(file), "--model", model, "--steps=2", "--csv", str(table)]) == 1
    assert len(table.read_text().splitlines()) == len(part) + 1


def test_a_phones_video_is_upright(tmp_path):
    file = write(tmp_path / "phone.mov", [CAT.rot90(1, (1, 2))] * 2, turn=-90)
    close(next(frames_of(file))[1].float().mean((0, 1)), CAT.float().mean((0, 1)), 0.05)


def test_what_is_no_video_gets_a_message(film, tmp_path, monkeypatch):
    (playlist := tmp_path / "list.mp4").write_text(f"ffconcat version 1.0\nfile '{film.name}'\n")
    (tmp_path / film.name).write_bytes(film.read_bytes())
    (cut := tmp_path / "cut.mp4").write_bytes(film.read_bytes()[:3000])
    for file in [playlist, cut]:
        with pytest.raises(UnreadableImage, match="cut short, or is not a video"):
            nb.predict(None, file)
    with pytest.raises(FileNotFoundError, match="no such file"):
        nb.predict(None, tmp_path / "none.mp4")
    monkeypatch.setenv("SACCADE_NB_MAX_PIXELS", "1000")
    with pytest.raises(UnreadableImage, match="240 x 160 pixels"):
        nb.predict(None, film)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ImportError, match=r"saccade_nb\[video\]"):
        nb.predict(None, film)
