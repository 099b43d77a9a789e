"""The terminal output, table files, figures and HTML report of `dqn compare`."""

import csv
import shutil
from pathlib import Path

import pytest

import dqn
from dqn.cli import main
from tabular.td import TDAgent
from tests.comparison.helpers import write_fake_run
from tests.helpers import interrupt_training

HTML_NAME = "<img src=x onerror=alert(1)>"
FORMULA_NAME = "=1+1|<b>$x^$ %{y}"  # special in spreadsheets, Markdown, Matplotlib and Plotly
CHROMIUM_PATH = shutil.which("chromium")
SCROLLBAR_WIDTH = 17


@pytest.fixture
def runs_with_special_names(train, monkeypatch):
    """Write runs whose agent, environment and directory names need escaping."""
    monkeypatch.setattr("dqn.core.registry._registered_classes", {})
    dqn.register(FORMULA_NAME, type("CustomTDAgent", (TDAgent,), {}))
    overrides = {"total_steps": 5200, "log_interval": 1300, "eval__episodes": 1}
    for seed in range(2):
        train(FORMULA_NAME, "taxi", seed=seed, run_dir=f"runs/{HTML_NAME}{seed}", **overrides)
    train("dqn", "taxi", agent__gamma=0.9, **overrides)
    with interrupt_training(at_step=1):
        train("sarsa", "taxi", run_dir=f"runs/{HTML_NAME}\x1b[2J")
    write_fake_run("other", 3, env="</script><script>alert(1)</script>")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing", "is not a directory"),
        (". --out a.docx", "must end in one of .html"),
        (". --out b/a.csv", "there is no directory b"),
        (".", "There are no runs in"),
    ],
)
def test_invalid_path_is_reported_as_usage_error(capsys, arguments, message):
    assert main(["compare", *arguments.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.usefixtures("runs_with_special_names")
def test_names_are_escaped_in_terminal_tables_and_figures(capsys):
    options = [f"--out=report.{suffix}" for suffix in ("csv", "md", "pdf", "png", "svg")]
    assert main(["compare", "runs", *options]) == 0
    output = capsys.readouterr().out
    assert FORMULA_NAME in output
    assert "\x1b" not in output
    with Path("report.csv").open() as file:
        assert f"'{FORMULA_NAME}" in [row["label"] for row in csv.DictReader(file)]
    assert r"| =1\+1\|\<b\>\$x\^\$ \%\{y\} | 2 |" in Path("report.md").read_text()
    assert Path("report.pdf").read_bytes()[:4] == b"%PDF"
    assert Path("report.png").read_bytes()[1:4] == b"PNG"


@pytest.mark.skipif(CHROMIUM_PATH is None, reason="needs Chromium on the PATH")
@pytest.mark.usefixtures("runs_with_special_names")
def test_html_report_renders_offline_without_console_messages():
    from playwright.sync_api import sync_playwright

    assert main(["compare", "runs", "--out", "report.html"]) == 0
    report_url = Path("report.html").resolve().as_uri()
    viewport_width = 375  # a phone
    events = []
    requested_urls = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH)
        page = browser.new_context(offline=True).new_page()
        for event_type in ("console", "pageerror", "dialog"):
            page.on(event_type, lambda event: events.append(event))
        page.on("request", lambda request: requested_urls.append(request.url))
        page.set_viewport_size({"width": viewport_width, "height": 700})
        page.goto(report_url)
        page.wait_for_selector("body[data-drawn]")

        section = page.locator("section", has_text="Where the table and the network disagree")
        for curve_name in ("Greedy return", "Q error"):
            section.locator("select").select_option(curve_name)
            charts = section.locator(".two-columns .chart").all()
            assert len(charts) == 2
            for chart in charts:
                assert chart.locator(".ytitle").text_content() == curve_name
                # Two means, and the two bounds of the group that has more than one seed.
                assert chart.locator("path.js-line").count() == 4
                assert ("optimum" in chart.text_content()) == (curve_name == "Greedy return")

        chart_label = f"{FORMULA_NAME} gamma=0.99"
        assert chart_label in section.locator(".annotation-text").all_text_contents()
        caption = section.locator("figcaption").first.text_content()
        assert caption.startswith(f"{chart_label} {HTML_NAME}")
        assert "passenger" in section.locator(".disagreement tbody").text_content()
        assert HTML_NAME in page.locator("ul").text_content()
        image_widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(image_widths) == 2
        assert min(image_widths) > 300
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport_width

        page.set_viewport_size({"width": 1200 - SCROLLBAR_WIDTH, "height": 700})
        assert "Discount (gamma)" in section.locator(".results thead").text_content()
        overflows = section.locator(".scroll").evaluate_all(
            "elements => elements.map(element => element.scrollWidth - element.clientWidth)"
        )
        assert overflows == [0, 0, 0]
    assert events == []
    assert requested_urls == [report_url]
