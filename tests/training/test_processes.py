"""Two real processes on loopback, under each launcher, against one process."""

import json
import os
import socket
import subprocess
import sys

import pytest
from helpers import LEAVES_NO_THREADS, QUICK, close

from saccade_nb import Recipe, load_model, train

ENV = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1"]
NOTEBOOK = """
import sys
from accelerate import notebook_launcher
from saccade_nb import train
recipe, data, out, port = sys.argv[1:]
notebook_launcher(train, (recipe, data, out), num_processes=2, use_port=port)
"""
# Before it trains, this checks that the processes count each validation image once.
COUNTING = """
import sys
from saccade_nb import Recipe, load_dataset, load_model
from saccade_nb.cli import main
from saccade_nb.training.batches import Examples
from saccade_nb.training.evaluation import measure
from saccade_nb.training._hardware import make_accelerator
accelerator, model = make_accelerator(Recipe(), None), load_model("mambaeye_micro.fashion")
for count in [1, 21]:
    data = load_dataset().subset(range(count))
    examples = Examples(model, model.task, data)
    shared, alone = measure(examples, 4, accelerator=accelerator), measure(examples, 4)
    assert accelerator.num_processes == 2 and shared.images == count
    assert shared.confusion.equal(alone.confusion)
sys.exit(main(sys.argv[1:]))
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback")


def commands(launcher, file, data, out):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    ours = ["-m", "saccade_nb", "train", file, "--data", data, "--out"]
    if launcher == "notebook_launcher":
        return [[sys.executable, "-c", NOTEBOOK, file, data, out, port]]
    if launcher == "torchrun":
        return [[*TORCHRUN, "--master-port", port, "--nproc-per-node", "2", *ours, out]]
    folders = [out, out.with_name("unused")]  # two machines share no disk
    if launcher == "two machines":
        start = [*TORCHRUN, "--master-port", port, "--nnodes", "2", "--node-rank"]
    else:  # it starts torchrun for --multi_gpu, whether or not there are GPUs
        start = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
        start += ["--num_machines", "2", "--num_processes", "2", "--main_process_ip", "127.0.0.1"]
        start += ["--main_process_port", port, "--machine_rank"]
    return [[*start, str(rank), *ours, folder] for rank, folder in enumerate(folders)]


@pytest.mark.parametrize(
    "launcher",
    [
        "torchrun",
        *(
            pytest.param(name, marks=pytest.mark.full)
            for name in ["two machines", "accelerate launch", "notebook_launcher"]
        ),
    ],
)
def test_two_processes_reach_the_weights_of_one(launcher, photos, tmp_path):
    """57 training images leave a last batch of one, and 3 to validate on cannot be halved."""
    recipe = Recipe().replace(**QUICK, holdout=0.05, ema=0.5)
    teacher = train(recipe, photos, tmp_path / "teacher", progress=False)
    recipe = recipe.replace(distill=0.5, teacher=teacher.folder)
    (tmp_path / "r.toml").write_text(recipe.to_toml())
    out = tmp_path / "run"
    started = commands(launcher, tmp_path / "r.toml", photos, out)
    if launcher == "torchrun":  # starting is slow, so this launch does for both checks
        (tmp_path / "count.py").write_text(LEAVES_NO_THREADS + COUNTING)
        place = started[0].index("saccade_nb")
        started[0][place - 1 : place + 1] = [tmp_path / "count.py"]
    running = [subprocess.Popen(command, env=ENV) for command in started]
    try:
        assert [process.wait(timeout=300) for process in running] == [0] * len(running)
    finally:
        for process in running:
            process.terminate()
    alone, together = train(recipe, photos, progress=False), load_model(out).state_dict()
    for name, weight in alone.model.state_dict().items():
        close(together[name], weight, 1e-3)
    lines = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    for ours, expected in zip(lines, alone.metrics, strict=True):
        assert ours == pytest.approx(expected, abs=1e-3)
    assert not (tmp_path / "unused").exists()


@pytest.mark.full
@pytest.mark.parametrize("head", ["maskrcnn", "upernet"])
def test_two_processes_train_a_dense_model(head, tmp_path):
    """Sampling is random, so they are compared with one process that cuts each batch in two."""
    recipe = Recipe(model=f"{head}_globalmamba_micro", updates=2, batch_size=3, task={"size": 48})
    recipe = recipe.replace(model_args={"dim": 8, "width": 8}, lr=1e-4)
    (tmp_path / "r.toml").write_text(recipe.to_toml())
    (command,) = commands("torchrun", tmp_path / "r.toml", "fashion_mini", tmp_path / "run")
    assert subprocess.run(command, env=ENV, timeout=300).returncode == 0
    together = json.loads((tmp_path / "run" / "metrics.jsonl").read_text())
    assert together == pytest.approx(
        train(recipe, accumulate=2, progress=False).metrics[0], abs=5e-3
    )


FROZEN = """
from saccade_nb import Recipe, load_dataset, train
from saccade_nb.training import runs

def starting_model(*arguments, original=runs.starting_model):
    model = original(*arguments)
    for weight in list(model.parameters())[:-1]:
        weight.requires_grad_(False)
    return model

runs.starting_model = starting_model
task = dict(size=20, steps=4, train_steps=4, canvas=True)
recipe = Recipe(updates=3, batch_size=9, micro_batch=2, repeats=3, ema=0.5, device="cpu", task=task)
data = load_dataset().subset(range(60))
run = train(recipe.replace(model_args=dict(dim=16, depth=1)), data, progress=False)
*frozen, last = zip(run.model.parameters(), starting_model(run.recipe, data).parameters())
assert all(now.equal(was) for now, was in frozen) and not last[0].equal(last[1])
"""


@pytest.mark.full
def test_two_processes_leave_frozen_weights_alone(tmp_path):
    (tmp_path / "frozen.py").write_text(LEAVES_NO_THREADS + FROZEN)
    (command,) = commands("torchrun", "", "", tmp_path)
    command = [*command[: command.index("--nproc-per-node") + 2], tmp_path / "frozen.py"]
    assert subprocess.run(command, env=ENV, timeout=300).returncode == 0
