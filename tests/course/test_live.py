"""The site's live model in a real Chromium, against the same models in Python."""

import base64
import json
import re
from itertools import product

import pytest
import torch
from browsing import SITE, site_page
from helpers import ROOT
from PIL import Image
from playwright.sync_api import expect

from saccade_nb import Reader, load_image, load_model, predict, sample_picture
from saccade_nb.eye.paths import PATHS
from saccade_nb.frequency.bands import band_images, shrink_to
from saccade_nb.frequency.serialization import Serializer, plan_bands
from saccade_nb.inputs.images import stretch

pytestmark = pytest.mark.full
FLOWERS, CLUTTER = "saccade_micro.flowers", "saccade_micro.clutter"
expect.set_options(timeout=120_000)
LOOKS, BANDS = "saccade_tiny.imagenet", "vitmamba_tiny.imagenet"
MODELS = [FLOWERS, CLUTTER, "saccade_micro.imagenette", "fovea_micro.imagenette"]
MODELS += ["mambaeye_micro.fashion", "mambaeye_micro.imagenette"]
# Move the slider to each of the first `count` looks, and read the bars and the frame.
SHOWN = """(root, count) => {
    const slider = root.querySelector("[type=range]"), looks = [], last = slider.value;
    const go = look => { slider.value = look; slider.dispatchEvent(new Event("input")); };
    for (let look = 1; look <= Math.min(slider.max, count); look++) {
        go(look);
        const { top, left, height, width } = root.querySelector(".live-frame").style;
        const bars = [...root.querySelectorAll("[role=meter]")].map(bar => bar.ariaValueNow);
        looks.push([top, left, height, width, ...bars].map(text => parseFloat(text) / 100));
    }
    go(last);
    return looks;
}"""
DROP = """(root, bytes) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped.png"));
    root.dispatchEvent(new DragEvent("drop", { dataTransfer, cancelable: true }));
}"""


class Live:
    def __init__(self, page):
        self.page, self.root = page, page.locator(".live").first
        self.status, self.sheet = self.root.get_by_role("status"), self.root.locator(".live-sheet")
        self.slider = self.root.get_by_role("slider")

    def ready(self, name=".+"):
        expect(self.root).to_have_attribute("data-ready", re.compile(name))

    def choose(self, menu, option):
        self.root.get_by_role("combobox", name=menu).select_option(option)

    def reread(self, menu, option):
        self.root.evaluate("root => delete root.dataset.ready")
        self.choose(menu, option)
        self.ready()

    def model(self, name):
        if name.endswith("imagenette"):  # it has no sample to read
            self.choose("model", name)
            expect(self.root.get_by_role("progressbar")).to_be_hidden()
        else:
            self.reread("model", name)

    def press(self, name):
        self.root.get_by_role("button", name=name, exact=True).click()

    def offer(self, file):
        with self.page.expect_file_chooser() as chooser:
            self.press("Your image")
        chooser.value.set_files(file)

    def give(self, file):
        self.root.evaluate("root => delete root.dataset.ready")
        self.offer(file)
        self.ready(file.name)

    def at(self, row, col):
        size = self.sheet.bounding_box()
        return {"x": col * size["width"], "y": row * size["height"]}

    def has_looks(self, count):
        expect(self.slider).to_have_attribute("max", str(count))

    def shown(self, count=24):
        """Each look's box in shares of the image, and the probabilities after it."""
        looks = torch.tensor(self.root.evaluate(SHOWN, count))
        return looks[:, :4], looks[:, 4:]


@pytest.fixture(scope="module")
def visit():
    """Opens a page under a sub-path. No page may fail, send anything or ask another host."""
    with site_page() as (first, base, problems):

        def note(request):
            if request.method != "GET" or not request.url.startswith(base):
                problems.append(f"{request.method} {request.url}")

        def opened(file, prepare=lambda page: None, **options):
            options = {"reduced_motion": "reduce"} | options
            page = first.context.browser.new_page(**options)
            page.on("request", note)
            page.on("pageerror", lambda error: problems.append(str(error)))
            prepare(page)
            page.goto(base + file)
            return Live(page)

        yield opened
    assert not problems


@pytest.fixture(scope="module")
def home(visit):
    live = visit("index.html")
    live.ready()
    return live


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    """As a PNG, which every decoder reads alike."""
    file = tmp_path_factory.mktemp("live") / "photo.png"
    Image.open(sample_picture("coffee")).resize((301, 207)).save(file)
    return file


def in_python(name, file, boxes, levels):
    reader, size = Reader(name, file), torch.tensor(load_image(file).shape[1:])
    centres = ((boxes[:, :2] + boxes[:, 2:] / 2) * size).tolist()
    return torch.stack([reader.look(*at, level=level) for at, level in zip(centres, levels)])


def pixels(canvas):
    return load_image(base64.b64decode(canvas.evaluate("c => c.toDataURL()").partition(",")[2]))


def shares(result):
    return result.boxes / torch.tensor(2 * result.image_size)


def close(found, expected, tolerance=0.01):
    """The two resize to within one step of a byte, so the probabilities may differ a little."""
    torch.testing.assert_close(found, expected[: len(found)], atol=tolerance, rtol=0)


def test_the_menu_has_every_shipped_glimpse_model(home):
    options = home.root.get_by_role("combobox", name="model").locator("option")
    shipped = {
        f.name for f in (ROOT / "saccade_nb/data/models").iterdir() if "global" not in f.name
    }
    assert {option.get_attribute("value") for option in options.all()} == shipped
    assert not re.search(r"_|\w\.\w", " ".join(options.all_inner_texts()))


def test_the_1000_class_models_give_pythons_answers(home, tmp_path):
    Image.open(sample_picture("scene")).save(scene := tmp_path / "scene.png")
    home.model(LOOKS)
    home.give(scene)
    (boxes, probs), expected = home.shown(), predict(LOOKS, scene)
    close(boxes, shares(expected), 0.01)
    close(probs, expected.history.topk(5).values, 0.05)
    expect(home.status).to_contain_text(re.compile("6 looks: (tabby|tiger cat|Egyptian cat)"))

    Image.open(sample_picture("coffee")).save(cup := tmp_path / "cup.png")
    home.model(BANDS)
    home.give(cup)
    close(home.shown()[1], predict(BANDS, cup, stop_at=1.0).history.topk(5).values, 0.08)
    expect(home.status).to_contain_text("2 bands: espresso")


def test_a_model_with_no_samples_of_its_classes_asks_for_a_photo(visit):
    live = visit("5_fovea/learning_where_to_look.html")
    live.root.scroll_into_view_if_needed()
    live.ready()
    live.model("fovea_micro.imagenette")
    expect(live.root.get_by_text("Give it a photo of one of these")).to_be_visible()
    expect(live.root.get_by_text("It knows only these 10 classes")).to_be_visible()
    expect(live.root.locator(".live-samples button")).to_have_count(0)
    live.page.close()


@pytest.mark.parametrize("name", MODELS)
def test_a_model_looks_where_python_does_and_gives_its_probabilities(home, photo, name):
    options = {"path": "hilbert"} if name.startswith("mambaeye") else {}
    tolerance = 0.01
    if name.startswith("saccade"):  # the very same pixels, or a near tie might go the other way
        side, tolerance = load_model(name).img_size, 1e-3
        Image.open(photo).resize((side, side)).save(photo := photo.with_stem("square"))
    home.model(name)
    home.give(photo)
    if options:
        home.reread("path", "hilbert")
    (boxes, probs), expected = home.shown(), predict(name, photo, **options)
    home.has_looks(len(expected.history))
    close(boxes, shares(expected), 1e-4)
    close(probs, expected.history, tolerance)
    expect(home.status).to_contain_text(f"{len(expected.history)} looks: {expected.label}, ")
    expect(home.status).to_contain_text(", ".join(expected.class_names))


def test_every_scan_path_can_be_chosen(home):
    name, photo = "mambaeye_micro.fashion", sample_picture("bag")
    home.model(name)
    home.give(photo)
    for path in PATHS:
        home.reread("path", path)
        boxes, probs = home.shown(8)
        close(probs, in_python(name, photo, boxes, 8 * [0]))
        if path != "random":
            close(boxes, shares(predict(name, photo, path=path)), 1e-4)


@pytest.mark.parametrize("name", [FLOWERS, "fovea_micro.imagenette"])
def test_the_visitor_steers_by_mouse_and_by_keyboard(home, photo, name):
    home.model(name)
    home.give(photo)
    home.choose("zoom", "close")
    home.press("Next look")  # at the end of its own reading, it goes on
    home.has_looks(load_model(name).task.steps + 1)
    home.press("Start again")
    home.sheet.click(position=home.at(0.4, 0.6))
    home.has_looks(2)
    expect(home.root.get_by_text("the policy's choice")).to_be_visible(visible=name == FLOWERS)
    home.choose("zoom", "wide")
    for key in ["ArrowDown", "ArrowLeft", "ArrowLeft", "Enter"]:
        home.sheet.press(key)
    home.has_looks(3)
    boxes, probs = home.shown()
    centres = boxes[1:, :2] + boxes[1:, 2:] / 2
    close(centres, torch.tensor([[0.4, 0.6], [0.4 + 1 / 16, 0.6 - 2 / 16]]), 0.02)
    model = load_model(name)
    sharpest = model.task.levels(model) - 1
    close(probs, in_python(name, photo, boxes, [0, sharpest, sharpest - 1]))

    home.press("Next look")
    home.has_looks(4)
    close(home.shown()[0][:3], boxes)

    home.slider.press("Home")  # a look from an earlier state forgets those that came after
    home.press("Next look")
    home.has_looks(2)
    close(home.shown()[1], predict(name, photo).history)


def test_a_turned_48_megapixel_photo_is_upright_and_a_text_gets_a_sentence(home, tmp_path):
    home.model(FLOWERS)
    upright, exif = Image.open(sample_picture("coffee")).resize((600, 800)), Image.Exif()
    upright.save(tmp_path / "upright.png")
    exif[0x0112] = 6
    turned = upright.rotate(90, expand=True).resize((8000, 6000), Image.Resampling.NEAREST)
    turned.save(tmp_path / "turned.jpg", exif=exif)
    patches = []
    for file in ["upright.png", "turned.jpg"]:
        home.give(tmp_path / file)
        home.slider.press("Home")
        patches.append(pixels(home.root.get_by_role("img", name="Input")))
    close(*patches, 0.02)

    (tmp_path / "<b>notes.jpg").write_text("not an image")
    home.offer(tmp_path / "<b>notes.jpg")
    expect(home.root.get_by_role("alert")).to_contain_text("<b>notes.jpg is not an image")
    home.root.evaluate(DROP, [])
    expect(home.root.get_by_role("alert")).to_contain_text("dropped.png is not an image")
    home.root.evaluate(DROP, list(sample_picture("bag").read_bytes()))
    home.ready("dropped.png")
    expect(home.root.get_by_role("alert")).to_be_hidden()


def test_each_visit_deals_anew_and_every_round_can_be_won(visit):
    card, dealt = json.loads((SITE / f"live/{CLUTTER}.json").read_bytes()), set()
    live = visit("5_fovea/learning_where_to_look.html")
    for wins in range(4):
        live.root.scroll_into_view_if_needed()
        live.ready()
        expect(live.status).to_contain_text(re.compile(f"glance.*10 looks at most.*you {wins},"))
        dealt.add(name := live.root.get_attribute("data-ready"))
        canvas = next(sample for sample in card["samples"] if sample["name"] == name)
        reader = Reader(CLUTTER, SITE / "live" / canvas["file"])
        reader.look()
        centres = (reader.choices().boxes[:, :2] + 8).tolist()
        row, col = max(centres, key=lambda at: reader.fork().look(*at)[canvas["label"]])
        live.sheet.click(position=live.at(row / 128, col / 128))
        expect(live.status).to_contain_text("You win!")
        live.page.reload()
    assert len(dealt) > 1
    live.root.scroll_into_view_if_needed()
    live.ready()
    live.sheet.dblclick(position=live.at(0.01, 0.01), delay=200)
    live.page.wait_for_timeout(500)
    live.has_looks(2)
    live.model(FLOWERS)
    live.model(CLUTTER)
    live.press("Play against the policy")
    expect(live.status).to_contain_text("you 4,")
    live.page.close()


def test_no_canvas_is_won_by_staring_at_a_corner():
    canvases = json.loads((SITE / f"live/{CLUTTER}.json").read_bytes())["samples"]
    assert len(canvases) == 48
    model = load_model(CLUTTER)
    for canvas, corner in product(canvases, product([1, 126], repeat=2)):
        reader = Reader(model, SITE / "live" / canvas["file"])
        beliefs = [reader.look(), *(reader.look(*corner) for _ in range(9))]
        assert torch.stack(beliefs)[:, canvas["label"]].max() < 0.5, (canvas, corner)


def test_the_game_is_drawn_by_copying_the_policy_and_lost_in_a_corner(home):
    home.model(CLUTTER)
    card = json.loads((SITE / f"live/{CLUTTER}.json").read_bytes())
    canvases = {sample["name"]: sample for sample in card["samples"]}
    home.press("Play against the policy")
    for copying in [True, False]:
        expect(home.status).to_contain_text("make the model 50% sure")
        canvas = canvases[home.root.get_attribute("data-ready")]
        result = predict(CLUTTER, SITE / "live" / canvas["file"], steps=10)
        needed = int((result.history[:, canvas["label"]] >= 0.5).nonzero()[0]) + 1
        expect(home.status).to_contain_text(result.class_names[canvas["label"]].lower())
        expect(home.root.get_by_role("img", name="Policy")).to_be_hidden()
        boxes = shares(result)[1:needed]
        taps = (boxes[:, :2] + boxes[:, 2:] / 2).tolist()
        if not copying:  # the corner furthest from the look that convinced the model
            taps = 9 * [[0.02 if share > 0.5 else 0.98 for share in taps[-1]]]
        for count, centre in enumerate(taps, 2):
            home.sheet.click(position=home.at(*centre))
            home.has_looks(count)
        expect(home.status).to_contain_text("A draw." if copying else "The policy wins.")
        expect(home.status).to_contain_text(f"the policy, in blue, took {needed} looks")
        home.press("Next canvas")
        home.ready(f"^(?!{canvas['name']}$)")


def test_on_a_phone_it_is_on_the_first_screen_and_outlasts_a_failed_download(visit):
    held = []
    live = visit(
        "index.html",
        lambda page: page.route("**/ort.wasm", lambda route: held.append(route)),
        viewport={"width": 390, "height": 720},
        has_touch=True,
        is_mobile=True,
        reduced_motion="no-preference",
    )
    expect(live.root.get_by_text(re.compile("Loading the model: [1-9]"))).to_be_visible()
    expect(live.root.get_by_role("progressbar")).to_be_in_viewport()
    expect(live.root.get_by_role("link", name="CC BY")).to_be_visible()
    expect(live.status).to_contain_text("1,000 classes")
    held.pop().abort()
    expect(live.root.get_by_role("alert")).to_contain_text("Could not download")
    live.page.unroute("**/ort.wasm")
    live.press("Try again")
    for look in ["2 looks", "6 looks"]:  # they are played one by one
        live.page.wait_for_function(
            f"document.querySelector('.live-heading').innerText.includes('{look}')"
        )
    for part in [
        live.sheet,
        live.root.locator(".live-bars"),
        live.page.get_by_text("Take the tour"),
    ]:
        expect(part).to_be_in_viewport(ratio=1)
    expect(live.root.get_by_role("button", name="Take a photo")).to_be_in_viewport()
    font = "c => parseFloat(c.getContext('2d').font.split(' ')[1]) * c.clientWidth / c.width"
    assert live.sheet.locator("canvas").evaluate(font) >= 12  # the numbers of the looks
    live.sheet.tap(position=live.at(0.5, 0.5))
    live.has_looks(7)
    assert live.page.evaluate("document.documentElement.scrollWidth") == 390
    live.page.close()


def test_without_javascript_there_is_the_animation(visit):
    for file in ["index.html", "tour.html"]:
        live = visit(file, java_script_enabled=False)
        expect(live.root.locator("img[src$='looking.gif']")).to_be_visible()
        live.page.close()


def test_the_bands_of_a_photo_are_pythons(visit, photo):
    live = visit(
        "3_frequencies/serialization.html",
        lambda page: page.route(
            re.compile("index.json|sunflower.jpg"), lambda r: r.abort(), times=1
        ),
    )
    live.root.scroll_into_view_if_needed()
    live.press("Try again")
    live.ready()
    live.give(photo)
    grids = Serializer(plan_bands(4)).grids(224, 224)
    canvases = live.root.locator(".live-bands canvas").all()
    bands = band_images(stretch(load_image(photo), 224, 224)[None])
    for canvas, band, (side, _) in zip(canvases, bands, grids, strict=True):
        close(pixels(canvas), shrink_to(band, 16 * side, 16 * side)[0].clamp(0, 1))
    shape = canvases[-1].bounding_box()
    assert abs(shape["width"] / shape["height"] - 301 / 207) < 0.05
    live.choose("bands", "6")
    live.choose("order", "high to low")
    live.slider.press("End")
    total = sum(rows * cols for rows, cols in Serializer(plan_bands(6)).grids(224, 224))
    expect(live.status).to_contain_text(f"Token {total - 1} covers the whole image")
    live.page.close()
