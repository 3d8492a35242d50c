"""The report in headless Chromium. Any console error or network request fails a test."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from gistbench.tests.analysis.boards import scoring, write_board, write_lifts
from gistbench.tests.release.recordings import FIXTURES
from gistbench.tests.report.chromium import find_chromium, headless_chromium
from gistbench.tests.report.pages import listed_users, rate_citations, write_group
from gistbench.tests.standin import answer, cut_off, error, write_rows
from gistbench.tests.stores import THREE, predict

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.skipif(not find_chromium(), reason="there is no Chromium on PATH")

MARKUP = '</script><img src="missing.png"> <b>bold</b> &amp; <!-- {{ 7 * 7 }}'
OF_TASTE = ["Likes and dislikes", "Hidden items", "From hidden items to Lift"]
SCREENS = {"wide": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 720}}


@contextmanager
def opened(file="report.html", **options):
    address, problems = Path(file).resolve().as_uri(), []
    own = address.removesuffix(".html")  # the start of a board's report too
    with headless_chromium() as browser:
        page = browser.new_page(**options)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda sent: sent.url.startswith(own) or problems.append(sent.url))
        page.goto(address)
        yield page
    assert problems == []


def tab_to(page, target):
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail("Tab never reaches it")


def test_three_clicks_lead_to_an_item_whose_markup_is_text(run, report):
    user, model = "<i>007</i> & #?=", f"strong {MARKUP}"
    rows = [(user, f"<u>{n}", f"<s>chess {MARKUP}", "explicit_positive") for n in range(3)]
    run("-d", write_rows("odd.csv", rows), "-m", model, *THREE[2:])
    report("--title", MARKUP)
    with opened() as page:
        expect(page.locator("#overview h1")).to_have_text(MARKUP)
        page.locator(".ranking a", has_text="strong").click()
        page.get_by_role("link", name=user).click()
        page.locator(".interest summary").first.click()
        item = page.locator(".interest[open] .items .text").first
        expect(item).to_have_text(f"<s>chess {MARKUP}")
        expect(page.locator(".column h3").first).to_have_text(model)
        expect(page.locator(".interest[open] strong")).to_have_text("<S>Chess videos")
        assert page.locator("img, s, u").count() == 0

        assert "interest=1" in page.url
        page.reload()
        expect(item).to_be_visible()
        page.go_back()
        expect(page.get_by_role("link", name=user)).to_be_visible()


def test_the_keyboard_searches_sorts_compares_and_saves(run, report, server):
    server.behave = lambda call: "No." if call.model == "weak" and "clip 2." in call.work else None
    run(*THREE)
    rate_citations()
    report("--user", "u0", "--user", "u2")
    with opened() as page:
        with page.expect_download() as download:
            tab_to(page, page.get_by_role("link", name="Save SVG: Precision against recall"))
            page.keyboard.press("Enter")
        assert "Recall (IG_R)" in Path(download.value.path()).read_text(encoding="utf-8")

        page.get_by_role("link", name="Users", exact=True).press("Enter")
        listed = page.locator("#user-table tbody th a")
        expect(listed).to_have_text(["u0", "u1", "u2", "u3"])
        tab_to(page, page.get_by_role("button", name="weak"))
        page.keyboard.press("Enter")
        expect(listed).to_have_text(["u0", "u1", "u3", "u2"])
        page.keyboard.press("Enter")
        page.reload()
        expect(listed).to_have_text(["u2", "u0", "u1", "u3"])
        page.get_by_label("Only those with evidence").press("Space")
        expect(listed).to_have_text(["u2", "u0"])

        tab_to(page, listed.first)
        page.keyboard.press("Enter")
        expect(page.locator(".column h3")).to_have_text(["weak", "strong", "middling"])
        page.get_by_text("Chunk 1 added no interests").press("Enter")
        expect(page.locator(".reply")).to_have_text("No.")
        page.get_by_role("link", name="Next").press("Enter")
        expect(page.locator("#user-view h1")).to_have_text("User u0")
        for model in ("strong", "weak"):
            tab_to(page, page.get_by_role("checkbox", name=model))
            page.keyboard.press("Space")
        expect(page.locator(".column h3")).to_have_text(["middling"])
        tab_to(page, page.locator(".interest summary").first)
        page.keyboard.press("Enter")
        expect(page.locator(".interest[open]")).to_contain_text("add: a better item was missed")

        page.get_by_role("link", name="All users").press("Enter")
        page.get_by_label("Search").fill("U3")
        expect(listed).to_have_text(["u3"])
        listed.press("Enter")
        expect(page.locator("#user-view")).to_contain_text("--board 1 --user u3")


def test_a_dark_phone_shows_every_view_without_sideways_scrolling(run, report):
    long_name = "strong/" + "Very-Long-Model-Name-70B-" * 3
    run("-m", long_name, *THREE[2:-1], "builtin:lexical")
    report()
    with opened(viewport={"width": 340, "height": 700}, color_scheme="dark") as page:
        label = page.locator("#plot-spread text", has_text="middling")
        expect(label).to_have_css("fill", "rgb(230, 233, 238)")
        address = page.url
        for view, part in [("", ".ranking"), ("#users", ".users"), ("#user?id=u1", ".columns")]:
            page.goto(address + view)
            expect(page.locator(part)).to_be_visible()
            expect(page.locator(".caveat:visible").first).to_contain_text("Approximate")
            assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_lift_leads_to_the_hidden_items_of_a_user_who_has_no_score(run, report, server):
    server.behave = lambda call: MARKUP if (call.model, call.stage) == ("weak", "taste") else None
    log = (*write_group(f" {MARKUP}"), *THREE[:6])
    run(*log, only="taste")
    run(*log, *listed_users("u3"))
    report("--user", "u0", "--user", "u1", "--user", "u3")
    with opened(viewport={"width": 340, "height": 700}) as page:
        listed = page.locator("#user-table tbody th a")
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        page.get_by_title("Lift of strong").click()
        expect(listed).to_have_text(["u0", "u3", "u1"])
        page.get_by_label("Figure").select_option(label="Score")
        expect(listed).to_have_text(["u3"])
        page.get_by_label("Search").fill("u0")
        listed.click()
        page.get_by_text("This user: 4").click()

        expect(page.locator("#user-view h2")).to_have_text(OF_TASTE)
        expect(page.locator(".compare .headline").nth(1)).to_have_text("+0.431")
        strong = page.locator(".taste .column").first
        expect(strong.locator(".names")).to_have_text(["Chess videos", "Opera videos"])
        strong = page.locator(".workings .column").first
        expect(strong.locator(".contrasts li").first).to_have_text(
            "User u1+0.450Own: (3 - 1) / 5 / 2 = +0.200Theirs: (0 - 1) / 2 / 2 = -0.250"
        )
        expect(strong).to_contain_text("Lift = (0.450 + 0.125 + 0.575 + 0.575) / 4+0.431")
        expect(page.locator(".taste .reply")).to_have_text(MARKUP)
        for summary in ("User u1: 3", "User u2: 4"):
            page.get_by_text(summary).click()
        page.wait_for_url("**/*show=hidden-2*")
        elsewhere(page)
        own, mate, absent = (page.locator(".held-out-group[open]").nth(n) for n in range(3))
        row = own.locator("tr", has_text=f"#chess of hidden0-2 {MARKUP}implicit positive")
        expect(row.locator("td")).to_have_text(
            ["✗ wrongabout a likeChess videos"] * 2 + ["openabout neither"]
        )
        expect(mate.locator("tbody tr")).to_have_count(3)
        expect(mate.locator("tbody tr").first).to_contain_text("#opera of hidden1-1")
        expect(absent).to_contain_text("does not hold that user's items")
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 340

        strong.get_by_role("link", name="User u3").click()
        expect(page.locator("#user-view h2")).to_have_text(["Interests", "Categories", *OF_TASTE])


def test_an_older_boards_held_out_items_are_side_by_side(report):
    shutil.copy(FIXTURES[4] / "results.db", "r.db")
    report("--board", 2)
    with opened(viewport={"width": 340, "height": 700}) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        page.locator(".held-out a", has_text="middling").click()
        expect(page.locator("#list-title")).to_have_text("Taste AUC of middling, by user")
        page.get_by_role("link", name="500").click()
        expect(page.locator(".column").first).to_contain_text("0.5 + (6/9 - 0/3) / 2")
        expect(page.get_by_text("Liked: 9 items")).to_be_in_viewport()
        row = page.locator(".held-out-group[open] tr", has_text="#surfing clip 1.5")
        expect(row.locator("td")).to_have_text(["no", "✓ coveredSurfing videos", "no"])
        assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_the_front_page_leads_to_each_boards_report_and_back(three, run, cli):
    run(*THREE, "--seed", 7)
    cli("report", "--results-db", "r.db", "--summary", "--title", MARKUP, "-o", "out/a #1.html")
    Path("out").rename("moved")
    with opened("moved/a #1.html", viewport={"width": 340, "height": 700}) as page:
        expect(page.locator("h1")).to_have_text(MARKUP)
        expect(page.locator("tbody tr").nth(1)).to_contain_text("middling0.7272.000.727 ± 0.000")
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        page.get_by_role("link", name="Board 2").click()
        expect(page.locator(".signature").first).to_contain_text("seed:7")
        expect(page.locator("#overview h1")).to_have_text(
            "Which model understands the users of log, seed 7?"
        )
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        page.get_by_role("link", name="Summary").click()
        expect(page.locator("h1")).to_have_text(MARKUP)


def test_a_private_report_keeps_each_users_scores(three, report):
    report("--no-evidence")
    with opened() as page:
        page.locator(".ranking a", has_text="middling").click()
        page.get_by_role("link", name="#2").click()
        expect(page.locator(".compare .headline")).to_have_text(["1.000", "0.727", "0.444"])
        expect(page.locator("#user-view")).to_contain_text("made without evidence")


def elsewhere(page):
    """Open the page's address afresh, as someone would who was sent it."""
    address = page.url
    page.goto("about:blank")
    page.goto(address)


def test_a_link_brings_back_the_whole_view(three, run, report):
    run("-m", "weak: 2 & #3")
    report("--user", "u0", "--user", "u1", "--user", "u2")
    with opened() as page:
        start = page.url
        columns, shown = page.locator(".column h3"), page.locator(".interest[open] strong")
        page.get_by_role("link", name="Users", exact=True).click()
        page.get_by_label("Search").fill("U")
        page.get_by_label("Only those with evidence").check()
        page.get_by_role("button", name="User", exact=True).click()
        page.get_by_role("link", name="u0").click()
        page.get_by_role("checkbox", name="weak: 2").check()
        for column, name in [(0, "Baking"), (0, "Chess"), (1, "Knitting"), (3, "Baking")]:
            page.locator(".column").nth(column).locator("summary", has_text=name).first.click()
        page.locator(".column").nth(1).get_by_text("G_c and S_c, by category").click()
        page.get_by_role("checkbox", name="weak", exact=True).uncheck()

        elsewhere(page)
        expect(columns).to_have_text(["strong", "middling", "weak: 2 & #3"])
        expect(shown).to_have_text(
            [f"{n} videos" for n in ("Baking", "Chess", "Knitting", "Baking")]
        )
        expect(page.locator(".column table:visible")).to_have_count(1)
        expect(page.locator(".steps-between a")).to_have_text(["Previous"])
        page.get_by_role("link", name="All users").click()
        expect(page.locator("#user-table tbody th a")).to_have_text(["u2", "u1", "u0"])
        expect(page.get_by_label("Search")).to_have_value("U")
        expect(page.get_by_label("Only those with evidence")).to_be_checked()

        page.goto(start + "#user?id=u0&open=weak%3A+2+%26+%233&interest=1")
        expect(columns).to_have_text(["weak: 2 & #3", "strong", "middling"])
        expect(shown).to_be_in_viewport()
        for name in ("weak: 2", "strong", "middling"):
            page.get_by_role("checkbox", name=name).uncheck()
        elsewhere(page)
        expect(page.locator(".compare")).to_contain_text("PrecisionIG_P")
        expect(columns).to_have_count(0)
        page.get_by_text("What these mean").click()
        expect(page.locator(".meanings").get_by_text("How much it found")).to_be_visible()

        page.goto(start + "#user?id=u0&open=nobody&open=weak&interest=x&of=nobody&rows=y&show=z")
        expect(columns).to_have_count(3)
        page.goto(start + "#plots")
        page.locator("#plot-spread summary").click()
        page.wait_for_url("**/*show=spread*")
        elsewhere(page)
        expect(page.locator("figure table:visible")).to_be_in_viewport()


@pytest.mark.parametrize("width", [1200, 340])
def test_back_returns_to_the_same_place(report, width):
    write_board({name: scoring(*[0.5] * 150) for name in ("first", "second", "third")})
    report("--evidence-users", 0)
    with opened(viewport={"width": width, "height": 700}) as page:

        def leave_by_and_return_to(link, *, reload=False):
            link.scroll_into_view_if_needed()
            place = link.bounding_box()
            link.click()
            expect(link).to_be_hidden()
            if reload:
                page.reload()
            page.go_back()
            expect(link).to_be_focused()
            assert link.bounding_box() == pytest.approx(place, abs=1)

        page.mouse.wheel(0, 200)
        page.wait_for_function("() => scrollY === 200")
        leave_by_and_return_to(page.locator(".ranking a", has_text="third"))
        page.go_forward()
        page.get_by_role("button", name="Show more").click()
        row = page.get_by_role("link", name="u115")
        leave_by_and_return_to(row)
        leave_by_and_return_to(row, reload=True)
        elsewhere(page)
        expect(page.locator("#user-table tbody tr")).to_have_count(150)

        page.goto(page.url.partition("#")[0] + "#user?id=u115")
        page.get_by_role("link", name="All users").click()
        expect(row).to_be_in_viewport()
        expect(row).to_be_focused()


def test_the_failure_plot_and_the_list_lead_to_an_unverified_interest(three, run, report):
    run(*predict({"u0": {}, "u1": {}, "u2": {"Opera videos": ["nowhere"]}, "u3": {}}))
    report()
    with opened() as page:
        listed, shown = page.locator("#user-table tbody th a"), page.locator(".interest[open]")
        page.locator("#plot-failure-reasons a", has_text="mine: 1 unverified").click()
        expect(listed).to_have_text(["u2"])
        listed.click()
        expect(shown.locator("summary")).to_contain_text("Opera videosNot verified: invented ids")
        expect(shown.locator("summary")).to_be_in_viewport()
        page.wait_for_url("**/*open=mine&interest=1*")

        page.get_by_role("link", name="Users", exact=True).click()
        counts = page.locator("#user-table td a")
        expect(counts).to_have_text(["3", "3", "4", "3"])
        page.locator("#unverified").select_option(label="Evidence judged irrelevant")
        elsewhere(page)
        expect(counts).to_have_text(["1"] * 4)
        counts.first.click()
        expect(shown.locator("strong")).to_have_text("Knitting videos")
        page.get_by_role("link", name="Next").click()
        expect(page.locator("#user-view h1")).to_have_text("User u1")
        expect(shown).to_contain_text("evidence judged irrelevant")


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize(
    ("figure", "reason"),
    [("IG_P", "Knitting videos"), ("IG_R", "2 categories missed"), ("IS", "Baking videos")],
)
def test_a_figure_leads_to_its_reason_for_that_model(three, report, screen, figure, reason):
    report()
    with opened(viewport=SCREENS[screen]) as page:
        page.get_by_title(f"{figure} of middling").click()
        expect(page.locator("#user-table td a")).to_have_text(["1"] * 4)  # and none of weak's
        first = page.locator("#user-table tbody th a").first
        expect(first).to_be_in_viewport()
        first.click()
        shown = page.locator("#user-view [open] > summary")
        expect(shown).to_contain_text(reason)
        expect(shown).to_be_in_viewport()
        heading = page.locator(".column > header").first
        expect(heading).to_contain_text("middlingUser u0")
        expect(heading).to_be_in_viewport(ratio=1)


def test_the_users_who_cost_a_model_most_come_first(report):
    write_board(
        {"a": scoring(0.9, 0.3, 0.6), "b": scoring(0.3, 0.6, 0.9), "c": scoring(*[0.5] * 3)}
    )
    report("--evidence-users", 0)
    with opened() as page:
        page.get_by_role("link", name="a", exact=True).click()
        expect(page.locator("#user-table .sorted")).to_have_text(["0.300", "0.600", "0.900"])


@pytest.mark.parametrize("screen", SCREENS)
def test_a_copied_link_opens_where_the_sender_was(three, report, screen):
    report()
    with opened(viewport=SCREENS["wide"]) as page:
        page.goto(page.url + "#user?id=u0&open=strong&interest=1")
        categories = page.get_by_role("heading", name="Categories", exact=True)
        categories.evaluate("heading => heading.scrollIntoView()")
        page.wait_for_timeout(300)
        address = page.url
    with opened(viewport=SCREENS[screen]) as page:
        page.goto(address)
        elsewhere(page)
        expect(page.locator(".interest[open]")).to_have_count(1)
        expect(page.locator(".interest[open] > summary")).not_to_be_in_viewport()
        if screen == "wide":
            expect(page.get_by_role("heading", name="Categories", exact=True)).to_be_in_viewport()


def test_a_phone_hides_no_column_and_has_no_tiny_link(three, report):
    report()
    with opened(viewport=SCREENS["phone"]) as page:
        start = page.url
        for view, part in [
            ("#method", "#method"),
            ("#users", ".users"),
            ("#user?id=u0", ".compare"),
        ]:
            page.goto(start + view)
            expect(page.locator(part)).to_be_visible()
            hidden = "all => all.filter((one) => one.scrollWidth > one.clientWidth).length"
            assert page.locator(".scroll:visible").evaluate_all(hidden) == 0
            for link in page.locator("table a:visible").all():
                assert min(link.bounding_box()[side] for side in ("width", "height")) >= 24


def test_a_paid_run_that_went_badly(run, report, server, scores):
    def behave(call):
        if call.model == "middling" and call.stage == "extract":
            return cut_off(call, answer(call)[:-20])
        if call.model == "weak" and "clip 2." in call.work:
            return "No."
        return error(500, "down") if call.model == "late" and "clip 3." in call.work else None

    server.behave = behave
    run(*THREE, "-m", "late", "--price", "100,200", "--retries", 0, exit_code=3)
    report()
    cost = scores()["strong"]["cost"]
    with opened() as page:
        expect(page.locator(".intro .caveat", has_text="late has 3 of 4 users")).to_be_in_viewport()
        expect(page.locator(".ranking tr", has_text="late")).to_contain_text("partial")
        assert cost > 0.1
        expect(page.locator(".ranking tr", has_text="strong")).to_contain_text(f"${cost:.2f}")
        for model, column, value in [
            ("middling", "Cut", "100.0%"),
            ("weak", "Bad format", "25.0%"),
            ("late", "Unfinished", "1"),
        ]:
            row = page.locator("#method tr", has_text=model).first
            expect(row.locator(f'[data-name="{column}"]')).to_have_text(value)
        page.goto(page.url + "#user?id=u3&model=late&model=middling")
        expect(page.locator(".column").first).to_contain_text("not a zero")
        expect(page.locator(".column").last).to_contain_text("cut")


def test_a_studys_front_page_says_who_is_best_by_lift_on_each_board(cli):
    write_lifts(
        {"a": [0.1] * 8, "b": [0.2] * 8}, {"a": scoring(0.8), "b": scoring(0.6), "c": scoring(0.4)}
    )
    cli("report", "--results-db", "r.db", "--summary", "--evidence-users", 0)
    with opened() as page:
        expect(page.locator(".lede").first).to_contain_text("b is best on 1 of 1 board.")
        expect(page.locator('.by-dataset [data-name="log: lift"]').nth(1)).to_contain_text("+0.200")
        expect(page.locator(".verdicts")).to_contain_text("Its lead over a is real")
