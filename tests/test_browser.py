"""JupyterLab and the built site in a real Chromium."""

import functools
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

import pytest
from helpers import ROOT
from playwright.sync_api import expect, sync_playwright

from saccade_nb import sample_picture

pytestmark = pytest.mark.full


@pytest.fixture
def page():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need Chromium on the PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser.new_page(viewport={"width": 1300, "height": 1000})
        browser.close()


@pytest.fixture
def lab(tmp_path):
    """The address of `saccade-nb lab`, on a copy of the lessons and with settings of its own."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (tmp_path / "jupyter_lab_config.py").write_text(
        "c.LabApp.expose_app_in_browser = True\n"
        "c.LabApp.news_url = None\n"
        "c.LabApp.check_for_updates_class = 'jupyterlab.NeverCheckForUpdate'\n"
    )
    env = os.environ | {"JUPYTER_TOKEN": "test", "JUPYTER_CONFIG_DIR": str(tmp_path)}
    words = ["lab", str(tmp_path / "lessons"), "--no-browser", "--port", str(port)]
    with subprocess.Popen([sys.executable, "-m", "saccade_nb", *words], env=env) as server:
        try:
            for _ in range(120):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/?token=test"
        finally:
            server.terminate()


def test_the_tour_runs_and_its_widget_answers(lab, page, tmp_path):
    page.set_default_timeout(120_000)
    page.goto(lab)
    page.get_by_text("| Idle").wait_for()
    assert page.url.endswith("00_tour.ipynb")
    page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
    page.get_by_role("heading", name="Move the slider").last.wait_for(state="attached")
    page.locator(".noUi-handle").first.wait_for(state="attached")
    page.get_by_text("| Idle").wait_for()
    page.evaluate(
        """() => {
        const notebook = window.jupyterapp.shell.currentWidget.content;
        const sources = notebook.widgets.map(cell => cell.model.sharedModel.getSource());
        return notebook.scrollToItem(sources.findIndex(s => s.includes("\\nwatch(")), "start");
        }"""
    )
    picture = page.locator("img.widget-image").first

    def redraws(action):
        before = picture.get_attribute("src")
        action()
        expect(picture).not_to_have_attribute("src", before, timeout=60_000)

    def upload():
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Your picture").first.click()
        chooser.value.set_files(sample_picture("bag"))

    redraws(lambda: page.locator(".noUi-handle").first.press("ArrowRight"))
    redraws(upload)
    expect(page.locator(".widget-dropdown select").first).to_have_value("bag.png")
    expect(page.get_by_text("This model knows only these 10 classes").first).to_be_visible()
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
    page.screenshot(path=tmp_path / "tour.png")


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


def test_every_page_of_the_site_is_whole_and_self_contained(page):
    site, problems = ROOT / "_docs", []
    files = [
        f.relative_to(site).as_posix() for f in site.rglob("*.html") if "site_libs" not in f.parts
    ]
    assert "tour.html" in files, "run make docs first"
    handler = functools.partial(QuietHandler, directory=ROOT)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        base = f"http://127.0.0.1:{server.server_port}/_docs/"  # a site need not be at the root

        def only_our_own(route):
            if route.request.url.startswith(base):
                return route.continue_()
            problems.append(f"{page.url} loads {route.request.url}")
            route.abort()

        page.route("**/*", only_our_own)
        page.on("pageerror", lambda error: problems.append(f"{page.url}: {error}"))
        page.on("response", lambda r: r.ok or problems.append(f"{r.status} for {r.url}"))
        page.set_viewport_size({"width": 390, "height": 800})
        for file in files:
            page.goto(base + file)
            if page.locator(".math:not(:has(.katex)), .katex-error").count():
                problems.append(f"{file} has raw TeX")
            if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
                problems.append(f"{file} is wider than a phone")
            for link in page.eval_on_selector_all("a[href]", "links => links.map(a => a.href)"):
                if link.startswith(base) and not (ROOT / unquote(urlparse(link).path[1:])).exists():
                    problems.append(f"{file} links to {link}")
        server.shutdown()
    assert not problems, "\n".join(problems)
