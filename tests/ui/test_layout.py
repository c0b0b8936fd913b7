"""The pages in Chromium, from a phone to a desk, with 100-character names and 24 trials."""

import io
from itertools import combinations
from math import dist

import pytest
from PIL import Image

from tests.support.api_server import publish, stored
from tests.support.browser import browser_page, in_a_browser
from tests.support.summaries import power_log, summary, sweep, timeline

pytestmark = [*in_a_browser, pytest.mark.xdist_group("routes")]

NAME = "w" * 100
PAGES = {
    "report": "dags/reviews/runs/wide-0/report",
    "history": f"history?experiment={NAME}",
    "compare": "compare?run=reviews/summarize/wide-0&run=reviews/summarize/wide-2",
    "message": f"dags/reviews/runs/{NAME}/report",
}

# For each word on the page: its size on the screen, and the box of each piece that it is drawn in.
WORDS = """() => {
  document.querySelectorAll("details").forEach(details => details.open = true);
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), words = [];
  while (walker.nextNode()) {
    const node = walker.currentNode, holder = node.parentElement;
    if (holder.closest("script, title") || !holder.checkVisibility()) continue;
    const size = parseFloat(getComputedStyle(holder).fontSize) * (holder.getScreenCTM?.().a ?? 1);
    for (const match of node.data.matchAll(/[^\\s\\/-]+/g)) {
      const range = new Range();
      range.setStart(node, match.index);
      range.setEnd(node, match.index + match[0].length);
      words.push({text: match[0], size, boxes: [...range.getClientRects()].map(box => box.toJSON())});
    }
  }
  return words;
}"""
BOXES = "elements => elements.map(element => element.getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def page(url, admin, home):
    names = [f"{index:02d}{NAME}"[:100] if index % 3 == 1 else f"batch_size={index}" for index in range(24)]
    attempt = {
        "zone": "northamerica-northeast1-a",
        "machine_type": "a2-ultragpu-8g",
        "outcome": "failed",
        "seconds": 99,
    }
    extras = {
        "experiment": NAME,
        "attempts": [attempt | {"code": "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", "message": NAME}],
        "logs": [power_log(f"/logs/{NAME}.csv", "gpu", "cpu")],
        "warnings": [NAME],
    }
    for day in range(3):
        settings = summary().settings | {"data": {"uri": f"gs://{NAME}/{day}"}, "inference": {"max_wait_ms": day}}
        run = sweep(names, day, run_id=f"wide-{day}", settings=settings, cost_usd=1234.5 * day, **extras)
        publish(admin, "reviews", stored(home / "wide", run, timelines=[timeline(f"{NAME}-{n}") for n in range(2)]))
    with browser_page(admin.headers["Authorization"], url) as page:
        yield page


def show(page, url, name, width, theme="light"):
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=theme)
    page.goto(f"{url}/wattrun/{PAGES[name]}")


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("width", [390, 800, 900, 1280])
@pytest.mark.parametrize("name", PAGES)
def test_every_word_is_in_view_whole_and_large_enough(page, url, name, width, theme, tmp_path):
    show(page, url, name, width, theme)
    page.screenshot(path=tmp_path / f"{name}-{width}-{theme}.png", full_page=True)
    words = page.evaluate(WORDS)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert min(word["size"] for word in words) >= 11
    assert [
        word["text"] for word in words if any(box["left"] < 0 or box["right"] > width for box in word["boxes"])
    ] == []
    assert [word["text"] for word in words if len(word["boxes"]) > 1 and len(word["text"]) <= 16] == []
    assert page.eval_on_selector_all("td", "cells => cells.filter(c => c.scrollWidth > c.clientWidth + 1).length") == 0


@pytest.mark.parametrize("width", [390, 1280])
def test_each_trial_has_a_dot_that_no_other_hides(page, url, width):
    show(page, url, "report", width)
    charts = page.locator("svg.chart:has(.numbered)").all()
    assert len(charts) == 3
    for chart in charts:
        dots = [(box["x"], box["y"]) for box in chart.locator(".numbered circle").evaluate_all(BOXES)]
        assert len(dots) == 24
        assert min(dist(one, other) for one, other in combinations(dots, 2)) >= 19.5


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_selected_icon_stands_out_in_airflows_side_bar(page, url, theme):
    page.set_viewport_size({"width": 1280, "height": 900})
    page.emulate_media(color_scheme=theme)
    page.goto(f"{url}/plugin/wattrun-history")
    icon = page.get_by_role("link", name="Energy", exact=True).locator("img")
    picture = Image.open(io.BytesIO(icon.screenshot())).convert("L")
    assert picture.getpixel((10, 10)) - picture.getpixel((0, 0)) > 100
