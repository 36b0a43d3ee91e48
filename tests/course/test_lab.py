"""JupyterLab in a real Chromium. The tests share one server, which is offline."""

import io
import re
import socket
import sys

import nbformat
import numpy as np
import pytest
from browsing import browser_page, lab_at
from PIL import Image
from playwright.sync_api import expect

from saccade_nb import sample_picture

pytestmark = pytest.mark.full
expect.set_options(timeout=120_000)
NOTEBOOK = "window.jupyterapp.shell.currentWidget"
ONE_BOX = """
import matplotlib.figure
from ipywidgets import IntSlider
from saccade_nb.explore import Explorer
Explorer(lambda width: matplotlib.figure.Figure((width, 1)), width=IntSlider(3, 1, 5))
"""


class Lab:
    def __init__(self, page, folder):
        self.page, self.folder = page, folder

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await window.jupyterapp.commands.execute(name, args) }",
            [name, arguments],
        )

    def open(self, name):
        self.command("docmanager:open", path=name)
        self.page.wait_for_function(f"name => {NOTEBOOK}?.context?.path == name", arg=name)
        self.page.evaluate(f"{NOTEBOOK}.context.ready")
        self.here = self.page.locator("#" + self.page.evaluate(f"{NOTEBOOK}.id"))
        self.picture = self.here.locator("img.widget-image").first

    def await_kernel(self):
        self.page.wait_for_function(f"{NOTEBOOK}.sessionContext.session?.kernel?.status == 'idle'")

    def run(self, name, source):
        """Make a notebook of one cell, and run it."""
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        cells = [nbformat.v4.new_code_cell(source)]
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), self.folder / name)
        self.open(name)
        self.await_kernel()
        self.command("notebook:run-all-cells")

    def go_to(self, code):
        """Select the first code cell that contains `code`."""
        self.page.evaluate(
            f"""code => {{
            const notebook = {NOTEBOOK}.content;
            notebook.activeCellIndex = notebook.widgets.findIndex(
                ({{ model }}) => model.type == "code" && model.toJSON().source.includes(code));
            return notebook.scrollToItem(notebook.activeCellIndex, "start");
            }}""",
            code,
        )

    def redraws(self, action):
        before = self.picture.get_attribute("src")
        action()
        expect(self.picture).not_to_have_attribute("src", before)

    def upload(self, file):
        with self.page.expect_file_chooser() as chooser:
            self.here.get_by_role("button", name="Your image").first.click()
        chooser.value.set_files(file)

    def menu(self, name):
        return self.here.get_by_label(name, exact=True).first

    def readout(self, name):
        slider = self.here.locator(".widget-slider", has=self.page.get_by_text(name, exact=True))
        return slider.locator(".widget-readout").first

    def slide(self, name, value):
        self.readout(name).fill(str(value))
        self.readout(name).press("Enter")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with socket.socket() as no_hub:  # a port of ours that refuses every connection
        no_hub.bind(("127.0.0.1", 0))
        offline = {
            "HF_ENDPOINT": f"http://127.0.0.1:{no_hub.getsockname()[1]}",
            "HF_HOME": str(folder / "hub"),
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
            "JUPYTERLAB_WORKSPACES_DIR": str(folder / "workspaces"),
        }
        program = [sys.executable, "-m", "saccade_nb"]
        with lab_at(program, folder, **offline) as address, browser_page() as page:
            page.goto(address)
            page.get_by_text("| Idle").wait_for()
            assert page.url.endswith("00_tour.ipynb")
            yield Lab(page, folder / "lessons")


@pytest.fixture(scope="module")
def tour_has_run(lab):
    lab.open("00_tour.ipynb")
    lab.command("notebook:run-all-cells")


@pytest.fixture
def tour(lab, tour_has_run):
    lab.open("00_tour.ipynb")
    lab.go_to('watch(model="mambaeye')
    lab.here = lab.here.locator(".jp-CodeCell", has_text='watch(model="mambaeye')
    lab.picture = lab.here.locator("img.widget-image").first
    return lab


def test_the_tour_runs_and_its_widget_answers(tour):
    tour.redraws(lambda: tour.here.locator(".noUi-handle").first.press("ArrowRight"))
    expect(tour.here.get_by_text("This model knows only these 10 classes").first).to_be_visible()
    expect(tour.here.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
    expect(tour.here.locator(".saccade-still").first).to_be_hidden()


def test_a_photo_over_the_servers_limit_is_read_and_a_huge_file_refused(tour, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(1800, 2200, 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "phone.png", compress_level=0)
    assert (tmp_path / "phone.png").stat().st_size > 11e6
    tour.redraws(lambda: tour.upload(tmp_path / "phone.png"))
    expect(tour.menu("image")).to_have_value("phone.png")
    with (tmp_path / "film.png").open("wb") as file:
        file.truncate(250_000_000)
    tour.upload(tmp_path / "film.png")
    expect(tour.here.get_by_text("film.png: it has 250 MB")).to_be_visible()


def test_a_very_large_photo_gets_a_word_and_then_an_answer_or_a_reason(tour, tmp_path):
    for name, size in {"large.png": (12_000, 9000), "vast.png": (20_000, 15_000)}.items():
        Image.new("1", size).save(tmp_path / name)
    tour.upload(tmp_path / "large.png")
    expect(tour.here.get_by_text("Working…")).to_be_visible()
    expect(tour.here.get_by_text("Working…")).to_have_count(0)
    expect(tour.menu("image")).to_have_value("large.png")
    tour.upload(tmp_path / "vast.png")
    expect(tour.here.get_by_text("20000 x 15000 pixels")).to_be_visible()


def test_an_upload_shows_the_final_guess_and_can_be_repeated(tour):
    for _ in range(2):
        tour.redraws(lambda: tour.menu("image").select_option("coat"))
        tour.redraws(lambda: tour.slide("glimpse", 3))
        tour.upload(sample_picture("bag"))
        expect(tour.menu("image")).to_have_value("bag.png")
        expect(tour.readout("glimpse")).to_have_text("64")


def test_with_no_network_the_previous_model_goes_on_working(tour):
    tour.menu("model").select_option("mambaeye_tiny.in1k")
    expect(tour.here.get_by_text("Could not download")).to_be_visible(timeout=10_000)
    expect(tour.here.get_by_text("Working…")).to_have_count(0)
    expect(tour.menu("model")).to_have_value("mambaeye_micro.fashion")
    tour.redraws(lambda: tour.slide("glimpse", 5))


def test_the_model_menu_shows_its_longest_name_whole(tour):
    room, needed = tour.menu("model").evaluate(
        """menu => {
        const style = getComputedStyle(menu);
        const pen = document.createElement("canvas").getContext("2d");
        pen.font = style.font;
        return [menu.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight),
                Math.max(...[...menu.options].map(option => pen.measureText(option.text).width))];
        }"""
    )
    assert room >= needed > 100


def test_the_checker_speaks_of_the_readers_own_code(lab):
    bodies = ["dt * A", "return torch.ones(2, 3)", "steps = 1 / dt\n    return steps[3]"]
    answers = "".join(f"def half_life(dt, A):\n    {body}\ncheck(half_life)\n" for body in bodies)
    lab.run(
        "check.ipynb", f"import torch\nfrom saccade_nb.course.exercises import check\n{answers}"
    )
    said = r"returned None.*shape \(2, 3\), expected \(\).*IndexError.*line 11.*return steps\[3\]"
    expect(lab.here.locator(".jp-OutputArea")).to_have_text(re.compile(said, re.S))


def test_the_path_explorer_keeps_its_step_and_leaves_the_picture_visible(lab):
    lab.run("paths.ipynb", "from saccade_nb.explore import explore_paths\nexplore_paths()")
    lab.redraws(lambda: lab.slide("step", 270))
    lab.redraws(lambda: lab.slide("size", 64))
    expect(lab.readout("step")).to_have_text("12")
    lab.redraws(lambda: lab.menu("path").select_option("random_grid"))
    lab.redraws(lambda: lab.slide("size", 320))
    expect(lab.readout("step")).to_have_text("270")
    with Image.open(io.BytesIO(lab.picture.screenshot())) as shot:
        red, _, blue = np.asarray(shot.convert("RGB"), dtype=int).transpose(2, 0, 1)
    assert (red - blue > 20).mean() > 0.5, "the cat is brown"
    assert 0 < (blue - red > 60).mean() < 0.02, "the lines are blue"


def test_a_saved_widget_reopens_as_its_still_picture(lab):
    lab.run("saved.ipynb", ONE_BOX)
    expect(lab.picture).to_be_visible()
    lab.command("docmanager:save")
    assert "widget-view" in (lab.folder / "saved.ipynb").read_text()
    lab.page.evaluate(f"{NOTEBOOK}.sessionContext.shutdown()")
    lab.command("application:close")
    lab.open("saved.ipynb")
    error = lab.here.get_by_text("model not found")
    error.wait_for(state="attached")
    expect(error).to_be_hidden()
    expect(lab.here.locator(".jp-OutputArea img:visible")).to_have_count(1)


def test_after_a_restart_a_widget_is_a_still_image_that_says_what_to_do(lab):
    lab.run("restarted.ipynb", ONE_BOX)
    expect(lab.picture).to_be_visible()
    lab.page.evaluate(f"{NOTEBOOK}.sessionContext.restartKernel()")
    expect(lab.here.get_by_text("to get its controls back")).to_be_visible()
    expect(lab.picture).to_be_hidden()


def test_a_link_to_a_heading_lands_on_it(lab):
    lab.open("reference/how_to.ipynb")
    lab.here.get_by_role("link", name="The models page").first.click()
    heading = lab.page.locator("h2:visible", has_text="Fine-tuning")
    expect(heading).to_be_in_viewport()


@pytest.mark.parametrize("name", ["course_map.ipynb", "reference/api.ipynb"])
def test_a_reference_page_opens_with_its_code_folded(lab, name):
    lab.open(name)
    expect(lab.here.locator(".jp-CodeCell .jp-OutputArea-output").first).to_be_visible()
    assert lab.here.locator(".jp-CodeCell .cm-editor:visible").count() == 0


def test_training_shows_progress_and_survives_an_interrupt(lab):
    lab.open("4_training/01_first_model.ipynb")
    lab.await_kernel()
    lab.go_to('trained["adamw"] =')
    lab.command("notebook:run-all-above")
    lab.go_to('trained["adamw"] =')
    lab.page.evaluate("void window.jupyterapp.commands.execute('notebook:run-cell')")
    output = lab.here.locator(".jp-mod-active .jp-OutputArea")
    expect(output).to_contain_text(re.compile(r"adamw.*\d+/\d+.*loss", re.S))
    lab.command("notebook:interrupt-kernel")
    expect(output).to_contain_text("KeyboardInterrupt")
    lab.await_kernel()
    lab.page.evaluate(
        f"""() => {{
        const notebook = {NOTEBOOK}.content;
        do notebook.activeCellIndex++; while (notebook.activeCell.model.type != "code");
        return notebook.scrollToItem(notebook.activeCellIndex);
        }}"""
    )
    lab.command("notebook:run-cell")
    expect(output).to_contain_text("has not finished training")
    assert "widget-view" not in lab.page.evaluate(f"JSON.stringify({NOTEBOOK}.model.toJSON())")
