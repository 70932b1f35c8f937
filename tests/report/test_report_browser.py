"""The report's page in headless Chromium, and its slider in Firefox.

BIASVAR_REQUIRE_BROWSER=1 turns a skip into a failure.
"""

import io
import os
import re
import shutil
import socket
import subprocess
import warnings
from collections import Counter
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from oracles import config

import biasvar

ALPHAS = [0.001, 1, 100]
PIXEL = 1.5  # of the 1,000 across a panel: points and ticks are each rounded to one
NUMBER = r"[−-]?\d+(?:[.,]\d+)*(?:e[+−-]\d+)?"
SUM = r"bias² (\S+) \+ variance (\S+) \+ noise (\S+) = prediction error (\S+) ±"
# Unfolds the page, and gives each number that it shows with the boxes that its characters take.
SHOWN_NUMBERS = """pattern => {
    for (const each of document.querySelectorAll("details")) each.open = true;
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), found = [];
    while (texts.nextNode()) {
        const node = texts.currentNode;
        // The menu repeats the view's name, and a table's summary its caption.
        if (node.parentElement.closest("script, select, .view-name, title, caption, nav, [hidden]")) continue;
        for (const match of node.data.matchAll(new RegExp(pattern, "g"))) {
            const range = new Range();
            range.setStart(node, match.index);
            range.setEnd(node, match.index + match[0].length);
            const boxes = [...range.getClientRects()].map(box => [box.left, box.right]);
            found.push({text: match[0], boxes, inHead: Boolean(node.parentElement.closest("thead"))});
        }
    }
    return found;
}"""
# For each entry of each table: the heads above it in the markup, and the heading that its card shows.
HEADS_AND_CARDS = """() => [...document.querySelectorAll(".band table")].flatMap(table => {
    const heads = [...table.tHead.rows].map(row => [...row.cells].flatMap(cell => Array(cell.colSpan).fill(cell)));
    const isCards = getComputedStyle(table.tHead).display === "none";
    return [...table.tBodies[0].querySelectorAll("th, td")].filter(() => isCards).map(cell => [
        heads.flatMap(row => [...row[cell.cellIndex].childNodes].map(node => node.textContent)),
        getComputedStyle(cell, "::before").content,
    ]);
})"""


def absent(reason):
    (pytest.fail if os.environ.get("BIASVAR_REQUIRE_BROWSER") == "1" else pytest.skip)(reason)


@pytest.fixture(scope="module")
def browser():
    try:
        from playwright.sync_api import Error, sync_playwright
    except ImportError:
        absent("playwright is not installed")
    system = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as driver:
        if not (system or os.access(driver.chromium.executable_path, os.X_OK)):
            absent("Chromium is not installed")
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        try:
            running = driver.chromium.launch(executable_path=system, chromium_sandbox=not is_root)
        except Error as error:
            absent(f"Chromium does not start: {error}")
        yield running
        running.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, or a config's, offline. Any script error, or request for another file, fails the test."""
    pages, troubles = [], []

    def load(study, **options):
        if isinstance(study, dict):
            study = biasvar.report(biasvar.run(study, jobs=1), tmp_path, figures=[])[0]
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("request", lambda request: request.url == study.as_uri() or troubles.append(request.url))
        page.goto(study.as_uri())
        return page

    yield load
    for page in pages:
        page.close()
    assert troubles == []


def slide_to(page, stop):
    for key in ("Home", *["ArrowRight"] * stop):
        page.locator(".view input:visible").press(key)


def drawn(page, name, heights=float):
    """The one visible path of this class as (x, y) pixels, and maps from values to pixels read off the ticks."""
    paths = page.locator(f".view:visible [data-stop] path.{name}").all()
    # Playwright's own :visible wants an area, which a single dot lacks.
    (path,) = (
        each for each in paths if each.evaluate("path => getComputedStyle(path.parentNode).display") != "none"
    )
    points = np.array(re.findall(r"(-?\d+) (-?\d+)", path.get_attribute("d")), dtype=float)
    ticks = path.evaluate(
        """path => [...path.closest("figure").querySelectorAll("text")]
            .map(text => [text.textContent, text.getAttribute("x"), text.getAttribute("y")])"""
    )
    ticks = [(text.replace("−", "-"), x, y) for text, x, y in ticks if re.fullmatch(r"−?[\d.]+(e.*)?", text)]
    across = [(float(text), float(x)) for text, x, y in ticks if y == "1060"]
    up = [(heights(float(text)), float(y) - 13) for text, x, y in ticks if x == "-22"]
    return points, *(np.poly1d(np.polyfit(*np.transpose(axis), 1)) for axis in (across, up))


def ridge(phi, y, alpha):
    return np.linalg.solve(phi.T @ phi + alpha * np.eye(phi.shape[1]), phi.T @ y)


@pytest.mark.slow
def test_the_slider_moves_the_dartboard_and_the_marker_together(show):
    theta = np.array([2, -1])
    settings = config(
        replicates=50,
        design={"kind": "gaussian", "n": 20, "dim": 2},
        truth={"theta": theta},
        estimators={"ridge": {"kind": "ridge", "alpha": ALPHAS}},
        sweep={"noise.sigma": [0.5, 2]},
    )
    page = show(settings)
    for view, sigma in enumerate([0.5, 2]):
        page.select_option("#view", index=view)
        data = biasvar.draw(settings, 0, cell={"noise.sigma": sigma})
        phi = data["phi"].values
        for stop, alpha in enumerate(ALPHAS):
            slide_to(page, stop)
            assert page.locator(".readout strong:visible").inner_text() == f"α = {alpha}"
            darts, across, up = drawn(page, "darts")
            miss = ridge(phi, data["y"].values, alpha) - theta
            assert darts[0] == pytest.approx([across(miss[0]), up(miss[1])], abs=PIXEL)
            marker, _, up = drawn(page, "marker", heights=np.log10)
            operator = ridge(phi, np.eye(20), alpha)
            error = np.sum((operator @ phi @ theta - theta) ** 2) + sigma**2 * np.sum(operator**2)
            assert marker[0] == pytest.approx([40 + 460 * stop, up(np.log10(error))], abs=2 * PIXEL)


@pytest.mark.parametrize("over", ["penalty", "degree"])
@pytest.mark.slow
def test_the_slider_moves_the_fitted_curves(show, over):
    """With a free intercept along a penalty, and along a sweep whose cells differ in their number of features."""
    settings = config(
        replicates=50,
        design={"kind": "grid", "n": 15, "low": -1, "high": 1},
        features={"kind": "polynomial", "degree": 3},
        truth={"function": "3 + sin(3*x)"},
        estimators={"ridge": {"kind": "ridge", "alpha": ALPHAS, "intercept": True}},
    )
    y, x, stops = biasvar.draw(settings)["y"].values, np.linspace(-1, 1, 15), [(3, alpha) for alpha in ALPHAS]
    if over == "degree":
        settings |= {"estimators": {"ols": {"kind": "ols"}}, "sweep": {"features.degree": [1, 3, 5]}}
        stops = [(1, 0), (3, 0), (5, 0)]
    page, grid = show(settings), np.linspace(-1, 1, 101)
    for stop, (degree, alpha) in enumerate(stops):
        slide_to(page, stop)
        powers, everywhere = (each[:, None] ** np.arange(1, degree + 1) for each in (x, grid))
        centre = powers.mean(axis=0)
        expected = y.mean() + (everywhere - centre) @ ridge(powers - centre, y, alpha)
        curves, across, up = drawn(page, "fits")
        np.testing.assert_allclose(
            curves[:101], np.column_stack([across(grid), up(expected)]), atol=2 * PIXEL
        )
        assert drawn(page, "marker")[0][0, 0] == 40 + 460 * stop


def shifted(x, y):
    return np.linalg.lstsq(x, y)[0] + 50


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """A page with wide, long and folded tables, large negative numbers, failed checks and a very long label."""
    estimators = {
        "ols": {"kind": "ols", "label": {"tex": r"\hat\theta_{OLS}"}},
        "ridge": {"kind": "ridge", "alpha": ALPHAS},
        "wrong": {"kind": "function", "function": shifted, "claim": {"kind": "ols"}},
        **{rule: {"kind": "tuned_ridge", "by": rule} for rule in ("hk", "hkb", "lw", "gcv", "evidence")},
        "long": {
            "kind": "pcr",
            "components": [1],
            "label": "Principal_components_regression_with_one_component",
        },
    }
    settings = config(
        replicates=30,
        design={"kind": "gaussian", "dim": 2},
        truth={"theta": [1, -1]},
        estimators=estimators,
        sweep={"design.n": [10, 40], "noise.sigma": [1e-5, 123.456]},
    )
    with warnings.catch_warnings(action="ignore", category=biasvar.BiasvarWarning):
        result = biasvar.run(settings, jobs=1)
    return biasvar.report(result, tmp_path_factory.mktemp("crowded"), figures=[])[0]


@pytest.fixture(scope="module")
def assessed(tmp_path_factory):
    """An assessment's page, whose table of coefficients is folded and has a name that fills a line."""
    rng = np.random.default_rng(0)
    names = ["a_name_that_goes_on_" * 6, *(f"input {index}" for index in range(62))]
    table = pd.DataFrame(rng.normal(size=(90, 63)) * np.geomspace(1e-4, 1e4, 63), columns=names)
    table["y"] = rng.normal(size=90) * 2038
    with warnings.catch_warnings(action="ignore", category=biasvar.BiasvarWarning):
        result = biasvar.assess(table, response="y", jobs=1).result
    return biasvar.report(result, tmp_path_factory.mktemp("assessed"), figures=[])[0]


@pytest.fixture(scope="module")
def of_release_1(tmp_path_factory):
    result = biasvar.load(Path(__file__).parents[1] / "stored" / "format_1.nc")
    return biasvar.report(result, tmp_path_factory.mktemp("old"), figures=["tradeoff"])[0]


@pytest.fixture(params=["crowded", "assessed", "of_release_1"])
def any_page(request):
    return request.getfixturevalue(request.param)


def printed_numbers(page, folder):
    page.pdf(path=folder / "page.pdf", format="A4")
    text = subprocess.check_output(["pdftotext", "-raw", folder / "page.pdf", "-"], encoding="utf-8")
    return re.findall(NUMBER, text)


def beyond(numbers, width):
    """Those that are not drawn whole, on one line, within this many pixels. Cards hide a table's head."""
    return [
        each
        for each in numbers
        if (each["boxes"] or not each["inHead"])
        and (len(each["boxes"]) != 1 or not 0 <= each["boxes"][0][0] < each["boxes"][0][1] <= width)
    ]


@pytest.mark.slow
def test_every_number_on_the_page_is_in_its_pdf(show, any_page, tmp_path):
    """Once it is unfolded: as often as on the page, and without the browser's shrinking the sheet to fit."""
    line = round((210 - 2 * 15) / 25.4 * 96)  # A4 within its margins
    page = show(any_page, viewport={"width": line, "height": 900})
    assert page.locator("details:not([open]) table").count()
    page.emulate_media(media="print")
    numbers = page.evaluate(SHOWN_NUMBERS, NUMBER)
    printed = printed_numbers(page, tmp_path)
    assert len(numbers) > 400
    assert Counter(each["text"] for each in numbers) - Counter(printed) == {}
    assert beyond(numbers, line) == []


@pytest.mark.slow
def test_only_what_is_unfolded_is_printed(show, of_release_1, tmp_path):
    page = show(of_release_1, java_script_enabled=False)
    folded = page.locator("details:not([open]):has(td)").first
    numbers = set(re.findall(NUMBER, " ".join(folded.locator("td").all_text_contents())))
    assert len(numbers - set(printed_numbers(page, tmp_path))) > 5
    folded.locator("summary").click()
    assert numbers <= set(printed_numbers(page, tmp_path))


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    """The page of the example `paper`, with all its figures."""
    result = biasvar.run(Path(__file__).parents[2] / "configs" / "paper.yaml", jobs=1)
    return biasvar.report(result, tmp_path_factory.mktemp("paper"))[0]


@pytest.mark.slow
def test_the_example_for_a_paper_takes_at_most_ten_sheets(show, paper, tmp_path):
    show(paper).pdf(path=tmp_path / "page.pdf", format="A4")
    info = subprocess.check_output(["pdfinfo", tmp_path / "page.pdf"], encoding="utf-8")
    assert int(re.search(r"Pages: +(\d+)", info)[1]) <= 10


@pytest.mark.slow
def test_a_tap_enlarges_a_figure_on_a_phone(show, paper):
    page = show(paper, viewport={"width": 390, "height": 844}, has_touch=True)
    frame, image = page.locator(".enlarge").first, page.locator("img").first
    assert image.bounding_box()["width"] < 390
    frame.tap()
    assert image.bounding_box()["width"] >= image.evaluate("image => image.naturalWidth") > 390
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    frame.tap()
    assert image.bounding_box()["width"] < 390


@pytest.mark.slow
def test_a_formula_can_be_found_and_copied(show, paper):
    page = show(paper)
    assert page.evaluate("text => window.find(text)", "θ̂_HKB")
    page.locator("#methods p").select_text()
    assert "θ̂_HKB (ridge with α chosen" in page.evaluate("getSelection().toString()")


@pytest.mark.slow
def test_every_number_is_on_a_phones_screen_under_its_own_heading(show, any_page):
    page = show(any_page, viewport={"width": 390, "height": 844})
    numbers = page.evaluate(SHOWN_NUMBERS, NUMBER)
    assert len(numbers) > 400
    assert beyond(numbers, 390) == []
    scrolling = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    assert page.locator("html, .band, .sideways").evaluate_all(scrolling) == 0
    cards = page.evaluate(HEADS_AND_CARDS)
    assert cards and all(head in heading for heads, heading in cards for head in heads)


@pytest.mark.slow
def test_every_link_leads_to_a_part_of_the_page(show, any_page):
    page = show(any_page)
    for link in page.locator("a").all():
        link.click()
        assert page.locator(":target").count() == 1


def luminance(png):
    """As WCAG defines it, for each pixel."""
    colours = imread(io.BytesIO(png))[..., :3]
    linear = np.where(colours > 0.04045, ((colours + 0.055) / 1.055) ** 2.4, colours / 12.92)
    return linear @ [0.2126, 0.7152, 0.0722]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["preferred", "forced by the browser", "forced by the system"])
def test_the_charts_stand_out_in_dark_mode(show, crowded, mode):
    """Each part is photographed with and without it. WCAG asks graphics for a contrast of 3."""
    options = {"preferred": {"color_scheme": "dark"}, "forced by the browser": {}}.get(
        mode, {"color_scheme": "dark", "forced_colors": "active"}
    )
    page = show(crowded, viewport={"width": 900, "height": 600}, **options)
    if mode == "forced by the browser":
        page.context.new_cdp_session(page).send("Emulation.setAutoDarkModeOverride", {"enabled": True})
    for area, part in [
        *((".panels", part) for part in ("text", ".axes", ".total", ".variance", ".bias2")),
        ("#methods", ".maths"),
    ]:
        region = page.locator(area).first
        before = luminance(region.screenshot())
        region.locator(part).evaluate_all("all => all.forEach(each => each.style.visibility = 'hidden')")
        after = luminance(region.screenshot())
        assert np.median(after) < 0.05
        assert ((before + 0.05) / (after + 0.05)).max() > 3, part


@pytest.mark.slow
def test_the_slider_has_round_ticks_and_keeps_its_penalty_from_cell_to_cell(show):
    grids = {
        "fine": {"kind": "ridge", "alpha": {"log": [0.003, 700], "num": 14}},
        "coarse": {"kind": "ridge", "alpha": [500, 0.02, 4]},
    }
    page = show(config(replicates=20, sweep={"noise.sigma": [0.5, 5], "estimators.ridge": grids}))
    readout = page.locator(".readout strong:visible")
    ticks = page.locator(".view:visible .panel:last-child text[y='1060']")
    assert ticks.all_text_contents() == ["0.01", "0.1", "1", "10", "100"]
    expected = 40 + 920 * np.log([0.01, 0.1, 1, 10, 100] / np.float64(0.003)) / np.log(700 / 0.003)
    assert [float(each.get_attribute("x")) for each in ticks.all()] == pytest.approx(expected, abs=PIXEL)
    assert "look for where their sum is least" in page.locator(".look-for:visible").inner_text()
    slide_to(page, 6)
    chosen = f"α = {np.geomspace(0.003, 700, 14)[6]:.4g}"
    # The coarse grid lacks it and shows the nearest by ratio, which does not become the choice.
    for view, stop in [(2, chosen), (1, "α = 4"), (0, chosen)]:
        page.select_option("#view", index=view)
        assert readout.inner_text() == stop


@pytest.mark.slow
@pytest.mark.parametrize("scripts", [True, False])
def test_the_slider_says_so_when_scripts_are_off(show, crowded, scripts):
    page = show(crowded, java_script_enabled=scripts)
    assert page.get_by_text("Scripts are off").is_visible() != scripts
    assert page.locator(".view input:visible").is_enabled() == page.locator("#view").is_enabled() == scripts
    assert page.locator(".readout strong:visible").count() == 1


@pytest.mark.slow
def test_the_readout_adds_up_and_is_what_a_screen_reader_is_told(show):
    settings = config(
        replicates=200,
        design={"kind": "grid", "n": 15},
        features={"kind": "polynomial", "degree": 3},
        truth={"function": "sin(3*x)"},
        estimators={"ridge": {"kind": "ridge", "alpha": ALPHAS}},
    )
    page = show(settings)
    for stop, alpha in enumerate(ALPHAS):
        slide_to(page, stop)
        shown = " ".join(page.locator(".readout").inner_text().split())
        bias2, variance, noise, error = map(Decimal, re.search(SUM, shown.replace("−", "-")).groups())
        assert (bias2 + variance + noise, noise) == (error, Decimal("0.25"))
        spoken = page.locator(".view input:visible").get_attribute("aria-valuetext")
        assert spoken == f"α = {alpha}: {shown.partition('Simulated: ')[2]}"


@pytest.fixture
def firefox(tmp_path):
    """The system's Firefox, which Playwright cannot drive."""
    try:
        from marionette_driver.marionette import Marionette
    except ImportError:
        absent("marionette-driver is not installed")
    program = shutil.which("firefox-esr") or shutil.which("firefox") or absent("Firefox is not installed")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    # Without a proxy or DNS, its background services reach nothing.
    offline = {"network.proxy.type": 0, "network.dns.disabled": True}
    driver = Marionette(
        bin=program, port=port, headless=True, prefs=offline, gecko_log=str(tmp_path / "gecko.log")
    )
    try:
        driver.start_session()
        yield driver
    finally:
        driver.cleanup()


@pytest.mark.slow
def test_the_slider_works_in_firefox(firefox, tmp_path):
    from marionette_driver.keys import Keys

    def shown(selector):
        return firefox.execute_script(
            "return [...document.querySelectorAll(arguments[0])].filter(each => each.checkVisibility())",
            [selector],
        )

    settings = config(
        replicates=50,
        estimators={"ridge": {"kind": "ridge", "alpha": ALPHAS}},
        sweep={"noise.sigma": [0.5, 2]},
    )
    firefox.navigate(biasvar.report(biasvar.run(settings, jobs=1), tmp_path, figures=[])[0].as_uri())
    (slider,) = shown(".view input")
    for stop, (key, alpha) in enumerate(zip([Keys.HOME, Keys.RIGHT, Keys.RIGHT], ALPHAS, strict=True)):
        slider.send_keys(key)
        assert [each.text for each in shown(".readout strong")] == [f"α = {alpha}"]
        assert slider.get_attribute("aria-valuetext").startswith(f"α = {alpha}: bias²")
        assert [each.get_attribute("d").split()[0] for each in shown(".marker")] == [f"M{40 + 460 * stop}"]
    firefox.find_elements("css selector", "#view option")[1].click()
    assert shown(".view input") != [slider]
    assert [each.text for each in shown(".readout strong")] == ["α = 100"]
