"""The report as one page."""

import base64
import gzip
import json
import re
import shutil

import pytest
from support.arms import talker
from support.model import Say
from support.repos import FIX_ADD, cli
from support.results import csv_of

MARKUP = "<img src=x onerror=alert(1)></script><b>{{7*7}}</b>"


def data_in(page):
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    return data, " ".join(gzip.decompress(base64.b64decode(p)).decode() for p in data["packed"])


@pytest.fixture
def ran(calc, model):
    """A run with markup in an arm's name, a prompt and a transcript, and with costs and a gate."""
    task = calc.task("add")
    (calc.project.suite.folder(task.id) / "prompt.md").write_text(f"Fix add. PROMPT {MARKUP}")
    step = Say(f"SAID {MARKUP}", f"git log --all; {FIX_ADD}")
    model.script = lambda request: Say() if request.results else step
    arms = {"idle": {"command": "true COMMAND"}, MARKUP: talker()}
    calc.configure(arms=arms, providers=model.providers, trials=2, gate={"baseline": "idle"})
    calc.run(flagged=True)
    return calc


def test_a_page_for_outsiders_holds_no_code_prompt_or_command(ran):
    private = ("PROMPT", "SAID", "a + b", "test_add", "COMMAND")
    for options, expected in (([], [*private]), (["--redact"], [])):
        ran.cli("report", "--html", "page.html", *options)
        page = (ran.root / "page.html").read_text()
        whole = page + data_in(page)[1]
        assert [word for word in private if word in whole] == expected
        assert str(ran.root) not in whole
        assert "<img" not in page
    assert "withheld" in page
    assert "Trial 1: resolved" in whole


@pytest.fixture
def visit():
    """Open a file in Chromium, which must then log nothing and ask for nothing else."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    noise = []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)

        def open_page(path, scheme="light", width=1100):
            page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 900})
            for event in ("console", "pageerror", "dialog"):
                page.on(event, noise.append)
            page.on("request", lambda r: r.url == path.as_uri() or noise.append(r.url))
            page.goto(path.as_uri())
            return page

        yield open_page
        browser.close()
    assert noise == []


@pytest.mark.slow
def test_a_cell_opens_its_trial_and_markup_stays_text(ran, visit):
    ran.cli("calibrate", "--sample", "1", "--sweep", "timeout", "--yes")
    ran.cli("report", "--html", "page.html")
    page = visit(ran.root / "page.html")
    sections = [section.get_attribute("id") for section in page.locator("section").all()]
    assert sections == [
        "gate",
        "rates",
        "cost",
        "tries",
        "failures",
        "tasks",
        "calibration",
        "manifest",
    ]
    assert MARKUP in page.inner_text("h1")
    assert MARKUP in page.inner_text("#grid thead")
    assert "command" in page.inner_text("table.different")
    page.get_by_label(f"{MARKUP} on {ran.task('add').id}: 2 of 2").click()
    dialog = page.locator("dialog[open]").inner_text()
    for part in (
        f"PROMPT {MARKUP}",
        f"SAID {MARKUP}",
        "+    return a + b",
        "passed",
        "history_search",
    ):
        assert part in dialog
    page.get_by_role("button", name="Trial 2").click()
    assert page.get_attribute("nav [aria-pressed=true]", "data-level") == "4"
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2
    page.keyboard.press("Escape")
    assert not page.is_visible("dialog")


@pytest.mark.slow
def test_the_page_follows_the_colour_scheme_and_fits_a_phone(ran, visit):
    ran.cli("report", "--html", "page.html")
    colour = "getComputedStyle(document.body).backgroundColor"
    assert visit(ran.root / "page.html").evaluate(colour) == "rgb(255, 255, 255)"
    phone = visit(ran.root / "page.html", "dark", 390)
    assert phone.evaluate(colour) == "rgb(18, 22, 27)"
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    for part in ("#difference", ".rates"):
        box = phone.locator(part).bounding_box()
        assert box["x"] + box["width"] <= 390


@pytest.mark.slow
def test_many_arms_make_a_map_whose_cells_open(tmp_path, visit):
    arms = {f"m{n:02}": [int(task < 2 * n) for task in range(50)] for n in range(20)}
    (tmp_path / "r.csv").write_text(csv_of(arms, 1))
    cli("report", "r.csv", "--html", "page.html", cwd=tmp_path)
    page = visit(tmp_path / "page.html")
    page.click("canvas", position={"x": 2, "y": 2})
    assert re.fullmatch(r"m19 on t[01]: 1 of 1 resolved", page.inner_text("dialog[open] h2"))


@pytest.mark.slow
def test_the_split_between_model_and_harness_appears_with_a_full_grid(tmp_path, visit):
    rows = (f"{m}{h},{m},{h},t{t},{t % 3 > 0}" for m in "ab" for h in "xy" for t in range(9))
    (tmp_path / "r.csv").write_text("\n".join(["arm,model,harness,task,resolved", *rows]))
    cli("report", "r.csv", "--html", "page.html", cwd=tmp_path)
    assert "interaction" in visit(tmp_path / "page.html").inner_text("#split")
