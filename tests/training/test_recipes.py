from collections import Counter
from itertools import chain, islice, pairwise

import pytest
from helpers import QUICK, ROOT, interrupt, same_weights

from saccade_nb import Recipe, create_model, list_models, load_dataset, save_model, train
from saccade_nb.dense.scenes import fashion_scenes
from saccade_nb.inputs.images import DATA
from saccade_nb.training.batches import Examples
from saccade_nb.training.checkpoints import is_unfinished
from saccade_nb.training.optimizers import make_optimizers
from saccade_nb.training.plan import Plan

SHIPPED = sorted(file.stem for file in (DATA / "recipes").glob("*.toml"))
FULL_SIZE = [
    name for name in SHIPPED if "micro" not in name and name not in ("fine_tune", "saccade_tiny")
]


def test_every_full_size_classifier_has_a_recipe():
    others = ("maskrcnn", "upernet", "vitmamba")  # the last is converted, and not trained
    classifiers = [n for n in list_models() if not n.startswith(others)]
    assert all(
        name in SHIPPED for name in classifiers if name.endswith(("mini", "tiny", "small", "base"))
    )


@pytest.mark.full
@pytest.mark.parametrize("name", FULL_SIZE)
def test_a_full_size_recipe_takes_a_step(name, tmp_path):
    """At its real architecture, on two small images, with stand-ins for its teacher and start."""
    recipe = Recipe.load(name).replace(updates=1, batch_size=2, workers=0, holdout=0.3)
    recipe = recipe.replace(precision="fp32", teacher="mambaeye_micro.fashion")
    data, task = load_dataset().subset(range(20)), {"size": 64}
    if name.startswith("mambaeye"):
        task |= {"steps": 8, "train_steps": 32}
    elif name.startswith("maskrcnn"):
        data, recipe = fashion_scenes()[:3], recipe.replace(model_args={"proposals": 8})
    elif name.startswith("upernet"):
        data = [(image, objects["masks"].any(0)) for image, objects in fashion_scenes()[:3]]
    if recipe.init:
        start = create_model(recipe.init.removeprefix("runs/"))
        recipe = recipe.replace(init=save_model(start, tmp_path))
    run = train(recipe, data, task=task, progress=False)
    assert len(run.losses) == 1 and 0 < run.losses[0] < 50
    assert all(weight.isfinite().all() for weight in run.model.parameters())


def test_a_run_whose_recipe_has_changed_resumes_from_its_own(photos, tmp_path, monkeypatch):
    old, out = Recipe().replace(**QUICK, data=photos), tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, 3)
        train(old, out=out, progress=False)
    new = old.replace(decay="all")
    assert is_unfinished(out, old) and not is_unfinished(out, new)
    with pytest.raises(FileExistsError, match=r"decay was 'weights'.*run.recipe\.toml"):
        train(new, out=out, progress=False)
    resumed = train(out / "recipe.toml", out=out, progress=False)
    assert resumed.recipe == old and same_weights(resumed.model, train(old, progress=False).model)


@pytest.mark.parametrize(("world", "pieces"), [(1, 11), (3, 4), (8, 2), (16, 1)])
def test_micro_batch_bounds_a_piece_on_any_number_of_processes(world, pieces):
    plans = [Plan(5000, Recipe(batch_size=1024, micro_batch=100), r, world) for r in range(world)]
    first = [order.indices for plan in plans for order in islice(plan.orders(), plan.pieces)]
    assert plans[0].pieces == pieces and max(map(len, first)) <= 100
    assert [*chain(*first)] == next(Plan(5000, Recipe(batch_size=1024)).orders()).indices


def test_repeats_are_varied_apart_and_are_not_neighbours(eye):
    data = load_dataset().subset(range(30))
    eye.class_ids = eye.class_names = data.class_names
    orders = list(Plan(30, Recipe(batch_size=12, repeats=3, epochs=1)).orders())
    assert [*Counter(i % 30 for order in orders for i in order.indices).values()] == [3] * 10
    batch = Examples(eye, eye.task, data)[orders[0]].batch
    pictures = [i % 30 for i in orders[0].indices]
    assert all(a != b for a, b in pairwise(pictures))
    assert batch["labels"].tolist() == [data.labels[i] for i in pictures]
    assert len(batch["positions"].unique(dim=0)) == 12


def test_the_papers_schedules():
    plan = Plan(1600, Recipe.load("maskrcnn_globalmamba_tiny_coco_3x"))
    rates = [plan.lr(int(100 * epoch)) for epoch in (1, 26.9, 27.1, 32.9, 33.1)]
    assert plan.lr(0) < 1e-5 and rates == pytest.approx([1e-4, 1e-4, 1e-5, 1e-5, 1e-6])
    plan = Plan(10_240, Recipe.load("vmamba_tiny"))
    assert [plan.lr(n) for n in (200, 2999)] == pytest.approx([1e-3, 1e-5], rel=1e-3)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("weights", set()), ("matrices", {"A_log"}), ("all", {"A_log", "bias", "pos_embed"})],
)
def test_what_decays(rule, expected):
    model = create_model("vim_micro", depth=1)
    groups = make_optimizers(model, Recipe(decay=rule))[0].param_groups
    decayed = {w for group in groups if group["weight_decay"] for w in group["params"]}
    names = {name.split(".")[-1] for name, w in model.named_parameters() if w in decayed}
    assert "weight" in names and names & {"A_log", "bias", "pos_embed"} == expected


def test_epochs_override_a_recipes_updates():
    assert Recipe(updates=50).replace(epochs=2).updates == 0


@pytest.mark.parametrize("name", ["mambaeye_tiny_kd", "globalmamba_micro"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_recipes_survive_a_round_trip_through_windows(name, encoding, tmp_path):
    recipe = Recipe.load(name)
    (tmp_path / "r.toml").write_text(recipe.to_toml(), encoding=encoding, newline="\r\n")
    assert Recipe.load(tmp_path / "r.toml") == recipe


def test_recipe_format_1_still_opens(photos):
    """The file was written by the first release. Never regenerate it."""
    run = train(ROOT / "tests" / "formats" / "recipe_v1.toml", photos, progress=False)
    assert (run.recipe.lr, run.recipe.seed, run.model.config.dim) == (0.002, 7, 32)
    assert (run.model.task.loss_kind, run.model.task.min_scale) == ("plain", 0.9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epocs = 3", "did you mean 'epochs'"),
        ("epochs = 1.5", "must be a whole number"),
        ("epochs = true", "must be a whole number"),
        ("lr = nan", "lr is nan"),
        ("task = 3", "must be a table"),
        ("format_version = 3", "upgrade"),
        ("precision = 'half'", "choose from fp32"),
        ("lr = 0,1", "line 1"),
        ("milestones = [27]", "a milestone is 27"),
        ("milestones = 0.5", "must be a list"),
        ("decay = 'none'", "choose from weights"),
    ],
)
def test_bad_recipe_files_are_explained(text, message, tmp_path):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(ValueError, match=rf"r\.toml: .*{message}"):
        Recipe.load(tmp_path / "r.toml")
