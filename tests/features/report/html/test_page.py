"""The report as one page."""

import base64
import gzip
import json
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright
from support.arms import talker
from support.model import Say
from support.repos import FIX_ADD, cli
from support.results import csv_of

MARKUP = "<img src=x onerror=alert(1)></script><b>{{7*7}}</b>"
NAMES_AND_REMARKS = "cells => cells.map(cell => [...cell.children].map(part => part.textContent))"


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
    assert '[1, "resolved", true' in whole


@pytest.fixture
def visit():
    """Open a file in Chromium, which must then log nothing and ask for nothing else."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    noise = []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)

        def open_page(path, scheme="light", width=1100):
            page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 900})
            for event in ("console", "pageerror", "dialog"):
                page.on(event, noise.append)
            page.on("request", lambda r: r.url.startswith(path.as_uri()) or noise.append(r.url))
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
        "measures",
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
    page.get_by_role("button", name="Trial 2: resolved", pressed=True).wait_for()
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
    for part in ("#difference", ".rates", "#cost-plot", "#cost .legend", "#tries .legend"):
        box = phone.locator(part).bounding_box()
        assert box["x"] + box["width"] <= 390


@pytest.mark.slow
def test_a_trial_has_an_address_and_opens_with_its_error(calc, visit):
    breaks = "seq 300; printf '\\ndef broken(:\\n' >>src/calc/__init__.py"
    calc.configure(arms={"a/b #1": {"command": breaks}, "idle": {"command": "true"}}, trials=2)
    calc.run("add")
    calc.cli("report", "--html", "page.html")
    page = visit(calc.root / "page.html")
    assert "returns the sum" in page.inner_text("#grid tbody th")
    page.get_by_label("a/b #1 on").click()
    page.get_by_role("button", name="Trial 2").click()
    chosen = page.locator("dialog[open] [aria-pressed=true]")
    expect(chosen).to_have_text("Trial 2: incorrect")
    page.reload()
    expect(chosen).to_have_text("Trial 2: incorrect")
    assert page.inner_text("article > :first-child").startswith("Why it failed")
    assert "SyntaxError" in page.inner_text("article pre")

    assert "\n150\n" not in page.inner_text("article")
    page.get_by_role("button", name="Show 260 more lines").click()
    assert "\n150\n" in page.inner_text("article")

    page.go_back()
    expect(chosen).to_have_text("Trial 1: incorrect")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    page.go_forward()
    page.get_by_role("button", name="Close").click()
    expect(page).to_have_url((calc.root / "page.html").as_uri())

    # A trial that is opened before the last one's dialog has said that it closed stays open.
    page.get_by_label("idle on").click()
    expect(chosen).to_have_text("Trial 1: no_change")
    trial = page.url
    page.evaluate(
        """trial => ["#", trial].forEach(address => {
            history.pushState(null, "", address);
            dispatchEvent(new Event("hashchange"));
            document.querySelector("dialog").dispatchEvent(new Event("close"));
        })""",
        trial,
    )
    expect(page.locator("dialog")).to_be_visible()
    assert page.url == trial

    task = trial.rpartition("/")[2]
    lacking_by_address = {
        f"{trial}/9": f"no trial “9” of idle on {task}",
        f"{trial}x": f"no task “{task}x”",
        trial.replace("idle", "<b>busy"): "no arm “<b>busy”",
        f"{trial}%": "no trial at this address",
    }
    for wrong, lacking in lacking_by_address.items():
        page.goto(wrong)
        expect(page.get_by_role("alert")).to_contain_text(f"This page has {lacking}.")
        expect(page.locator("dialog")).to_be_hidden()
        page.goto(trial)
        expect(page.locator("dialog")).to_be_visible()
        expect(page.locator("#unknown-link")).to_be_hidden()


@pytest.fixture
def many(tmp_path):
    """A page of 60 arms, of which each resolves one task more than the one before."""
    arms = {f"m{n:02}": [int(task <= n) for task in range(70)] for n in range(60)}
    (tmp_path / "r.csv").write_text(csv_of(arms, 1))
    cli("report", "r.csv", "--html", "page.html", cwd=tmp_path)
    return tmp_path / "page.html"


@pytest.mark.slow
def test_many_arms_can_be_searched_and_make_a_map_whose_cells_open(many, visit):
    page = visit(many)
    page.get_by_label("Find an arm").fill("M3")
    expect(page.locator(".rates tbody tr:visible")).to_have_count(10)
    page.get_by_role("link", name="m30").click()
    expect(page.locator("#standing")).to_contain_text("m30 cannot be told apart from")
    page.reload()
    marks = dict(page.locator(".rates tbody th").evaluate_all(NAMES_AND_REMARKS))
    assert (marks["m59"], marks["m00"]) == ("clearly ahead of it", "clearly behind it")
    assert marks["m31"] == marks["m29"] == "cannot be told apart from it"
    low, high = map(int, page.inner_text(".chosen td").split("–"))
    assert list(marks.values()).count("cannot be told apart from it") == high - low

    page.locator(".map-row", has_text="m58").locator("canvas").click(position={"x": 2, "y": 2})
    expect(page.locator("dialog[open] h2")).to_have_text("m58 on t0: 1 of 1 resolved")


@pytest.mark.slow
def test_print_holds_every_section_and_arm_and_strands_no_heading(many, visit, tmp_path):
    page = visit(many, "dark")
    page.get_by_label("Find an arm").fill("m3")
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "page.pdf", "-"], text=True)
    headings = page.locator("main h2, main h3").all_text_contents()
    assert "Task by task" in headings
    assert [heading for heading in headings if heading not in text] == []
    assert all(text.count(f"m{n:02}") >= 2 for n in range(60))
    last_lines = [sheet.strip().rpartition("\n")[2].strip() for sheet in text.split("\f")]
    assert not set(last_lines) & set(headings)


@pytest.mark.slow
def test_the_split_between_model_and_harness_appears_with_a_full_grid(tmp_path, visit):
    rows = (f"{m}{h},{m},{h},t{t},{t % 3 > 0}" for m in "ab" for h in "xy" for t in range(9))
    (tmp_path / "r.csv").write_text("\n".join(["arm,model,harness,task,resolved", *rows]))
    cli("report", "r.csv", "--html", "page.html", cwd=tmp_path)
    assert "interaction" in visit(tmp_path / "page.html").inner_text("#split")
