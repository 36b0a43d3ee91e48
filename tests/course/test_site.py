"""The built site in a real Chromium: every page at a phone's width, and the search."""

import functools
import html
import re
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from browsing import SITE, site_page
from helpers import ROOT
from lessons import LESSONS, NOTEBOOKS

from saccade_nb.explore._explorer import FRAMES

pytestmark = pytest.mark.full
FAULTS = Path(__file__).with_name("page_faults.js").read_text("utf-8").rstrip(";\n")
PHONE = {"width": 390, "height": 800}


@functools.cache
def text_of(file):
    return file.read_text("utf-8")


@functools.cache
def anchors(file):
    return set(re.findall(r'\bid="([^"]+)"', text_of(file)))


@functools.cache
def leads_somewhere(link):
    address = urlparse(link)
    file = ROOT / unquote(address.path[1:])
    file = file / "index.html" if file.is_dir() else file
    return file.exists() and (not address.fragment or unquote(address.fragment) in anchors(file))


def page_of(lesson):
    return re.sub(r"(^|/)\d\d_", r"\1", lesson).replace(".ipynb", ".html")


def public_names():
    return re.findall(r'id="api-(\w+)"', text_of(SITE / "reference/api.html"))


def every_control_changes_the_picture_and_its_alt_text(explorer):
    picture = explorer.locator("img")
    for control in explorer.locator("input, select").all():
        seen = []
        for key in ["Home", "End"]:
            control.press(key)
            seen.append(picture.evaluate("p => p.decode().then(() => [p.src, p.alt])"))
        if any(first == last for first, last in zip(*seen)):
            return False
    return True


def test_every_page_is_whole_and_fits_a_phone():
    files = [file for file in SITE.rglob("*.html") if "site_libs" not in file.parts]
    files, sliders, figures = [f for f in files if "<title>Moved<" not in text_of(f)], 0, 0
    with site_page() as (page, base, problems):
        page.set_viewport_size(PHONE)
        for file in (file.relative_to(SITE).as_posix() for file in files):
            page.goto(base + file)
            if file == "index.html":
                link = page.locator("main a[href$='tour.html']").first.bounding_box()
                if link["y"] + link["height"] > PHONE["height"]:
                    problems.append("the link to the tour is not on the first screen")
            for live in page.locator(".live").all():  # its controls come with its first answer
                live.scroll_into_view_if_needed()
                live.and_(page.locator("[data-ready]")).wait_for()
            if not page.locator("#quarto-sidebar a.active").count():
                problems.append(f"{file} is not in the sidebar")
            problems += [f"{file}: {fault}" for fault in page.evaluate(FAULTS)]
            for link in page.eval_on_selector_all("a[href]", "links => links.map(a => a.href)"):
                if link.startswith(base.removesuffix("_docs/")) and not leads_somewhere(link):
                    problems.append(f"{file} links to {link}")
            figures += page.locator(".cell-output img").count()
            for explorer in page.locator(".explorer").all():
                sliders += 1
                if not every_control_changes_the_picture_and_its_alt_text(explorer):
                    problems.append(f"{file} has a dead control")
    assert not problems, "\n".join(problems)
    shown = [c for cells in NOTEBOOKS.values() for c in cells if "#| output: false" not in c.source]
    outputs = [output.get("data", {}) for cell in shown for output in cell.get("outputs", [])]
    assert figures == sum(any(kind.startswith("image/") for kind in data) for data in outputs)
    assert sliders == sum(FRAMES in data for data in outputs) >= 12


def test_a_lesson_has_one_name_and_number_on_its_page_in_the_sidebar_and_on_the_map():
    sidebar = text_of(SITE / "tour.html")
    course_map = "\n".join(cell.source for cell in NOTEBOOKS["course_map.ipynb"])
    for lesson in LESSONS:
        page = text_of(SITE / page_of(lesson))
        title = re.search(r'<h1 class="title">(.*?)</h1>', page)[1]
        assert re.search(rf'{page_of(lesson)}"[^>]*>\s*<span[^>]*>{re.escape(title)}<', sidebar)
        assert f"[{html.unescape(title)}]({lesson})".replace("’", "'") in course_map
        assert f'href="../lessons/{lesson}' in page


def test_every_toolbox_notebook_is_on_a_page():
    pages = [text_of(file) for file in SITE.glob("toolbox/*.html")]
    parts = sum(page.count('<section id="module-') or 1 for page in pages)
    assert parts == sum(name.startswith("toolbox/") for name in NOTEBOOKS)


def test_built_in_leads_to_the_definition():
    entries = text_of(SITE / "reference/api.html").split('id="api-')[1:]
    links = [(e.partition('"')[0], re.search(r'Built in <a href="(.*?)"', e)) for e in entries]
    assert sum(bool(link) for _, link in links) > 80
    for name, link in (pair for pair in links if pair[1]):
        file, _, anchor = link[1].partition("#")
        after = text_of(SITE / "reference" / file).partition(f'id="{anchor}">')[2]
        code = re.sub(r"<[^>]*>", "", after.partition("</code>")[0])
        assert re.match(rf"\s*(@.*\n)*(def |class )?{name}\b", code), name


def test_search_finds_a_lesson_and_puts_a_public_names_entry_first():
    with site_page() as (page, base, problems):
        page.goto(base + "course_map.html")
        box, results = page.locator(".aa-Input").first, page.locator(".search-result-link")
        for name in public_names():
            box.fill(name)
            results.and_(page.locator(f"[href*='q={name}#']")).first.wait_for()
            first = results.first.get_attribute("href").lower()  # it cannot tell Sweep from sweep
            if not first.endswith(f"#api-{name.lower()}"):
                problems.append(f"{name} finds {first}")
        box.fill('"zero-order hold"')
        results.and_(page.locator("[href*='linear_systems']")).first.click()
        page.get_by_role("heading", name="1.1 Linear state space models").first.wait_for()
        page.goto(base + "2_saccades/reading.html")
        page.get_by_role("link", name="predict", exact=True).first.click()
        page.wait_for_url("**/reference/api.html#api-predict")
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_text_stands_out_from_its_background(scheme):
    faint = """axe.run({runOnly: ["color-contrast"]}).then(found => found.violations
        .flatMap(rule => rule.nodes.map(node => `${node.html}: ${node.any[0].message}`)))"""
    with site_page() as (page, base, _):
        page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        for name in ["index", "8_converting/mixer", "reference/models", "reference/command_line"]:
            page.goto(f"{base}{name}.html")
            if name == "index":
                page.locator(".live[data-ready]").wait_for()
            page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
            page.add_script_tag(path=ROOT / "live/node_modules/axe-core/axe.min.js")
            assert page.evaluate(faint) == [], name


def test_old_addresses_a_phones_menu_a_dark_theme_and_no_network():
    with site_page() as (page, base, _):
        page.set_viewport_size(PHONE)
        page.emulate_media(color_scheme="dark")
        for old, heading in {
            "2_saccades/watching": "2.5 Reading an image",
            "4_training/sweeps": "Sweeping sizes and paths",
            "4_training/checkpoints": "Checkpoints and resuming",
            "7_experiments/depth": "7.2 What makes a better MambaEye?",
            "7_experiments/bands": "7.4 Do the bands help?",
        }.items():
            page.goto(f"{base}{old}.html")
            page.locator("h1.title", has_text=heading).wait_for()
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert max(map(int, re.findall(r"\d+", colour)[:3])) < 60

        page.context.set_offline(True)
        page.get_by_role("link", name="Download this notebook").click()
        page.get_by_role("alert").get_by_text("could not be fetched").wait_for()

        page.locator(".quarto-btn-toggle").first.click()
        page.locator("#quarto-sidebar.show").wait_for()
        widths = "all => Math.max(...all.map(each => each.getBoundingClientRect().right))"
        assert page.locator("#quarto-sidebar, #quarto-sidebar *").evaluate_all(widths) <= 391


def test_the_how_tos_grad_cam_runs_when_it_is_pasted_alone():
    cells = NOTEBOOKS["reference/how_to.ipynb"]
    exec(next(cell.source for cell in cells if "autograd.grad" in cell.source), scope := {})
    assert scope["heat"].max() > 0
