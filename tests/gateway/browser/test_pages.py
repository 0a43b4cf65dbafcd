"""The frame that people's pages share: its headers, its cookies and its check of forms."""

import re

import httpx2
import pytest

from regleta.browser.pages import LARGEST_FORM, html, page_route

MARKUP = '"><img src=x>{title}'


async def show(browser):
    return browser.page(MARKUP, browser.form("/", html("<p>{text}</p>", text=MARKUP), {"note": MARKUP}))


async def take(browser):
    return browser.redirect(f"/{(await browser.submitted())['to']}")


def visitor(public_url="https://mcp.example.com"):
    app = page_route(lambda: public_url, GET=show, POST=take)
    return httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url=public_url)


async def token_of(http):
    return re.search(r'name="csrf" value="(\w+)"', (await http.get("/")).text)[1]


async def test_a_page_shows_text_as_text_and_is_neither_kept_nor_framed():
    page = await visitor().get("/")
    assert "<img" not in page.text
    assert page.text.count("&#34;&gt;&lt;img src=x&gt;{title}") == 4
    assert page.headers["cache-control"] == "no-store"
    policy = set(page.headers["content-security-policy"].split("; "))
    assert policy > {"default-src 'none'", "frame-ancestors 'none'", "form-action 'self'"}


@pytest.mark.parametrize(
    ("url", "name", "more"),
    [
        ("https://mcp.example.com", "__Host-regleta-browser", {"Secure"}),
        ("http://localhost", "regleta-browser", set()),
    ],
)
async def test_a_cookie_is_for_this_host_alone_and_not_for_scripts(url, name, more):
    cookie, *attributes = (await visitor(url).get("/")).headers["set-cookie"].split("; ")
    assert cookie.partition("=")[0] == name
    assert set(attributes) == {"HttpOnly", "Path=/", "SameSite=lax", *more}


async def test_a_form_is_taken_only_from_the_browser_and_the_site_that_opened_it():
    ours, theirs = visitor(), visitor()
    form = {"to": "next", "csrf": await token_of(ours)}
    assert (await ours.post("/", data=form)).headers["location"] == "/next"
    refused = [
        await theirs.post("/", data=form),
        await ours.post("/", data=form | {"csrf": await token_of(theirs)}),
        await ours.post("/", data=form | {"csrf": "é"}),
        await ours.post("/", data={"to": "next"}),
        await ours.post("/", data=form, headers={"Sec-Fetch-Site": "same-site"}),
        await ours.post("/", content=b"\xff\x00"),
    ]
    assert {answer.status_code for answer in refused} == {403}


async def test_a_large_form_and_a_wrong_method_are_refused():
    http = visitor()
    form = {"to": "x" * LARGEST_FORM, "csrf": await token_of(http)}
    assert (await http.post("/", data=form)).status_code == 413
    assert (await http.put("/")).headers["allow"] == "GET, POST"
