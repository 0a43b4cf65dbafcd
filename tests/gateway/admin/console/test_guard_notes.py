"""The Catalogue shows what the config does to the tools."""

from playwright.sync_api import expect

from tests.gateway.admin.console.browsing import ADMIN_KEY


def test_the_catalogue_shows_overrides_and_no_fixed_value(serve, tab_on):
    served = serve(f"""
        admin_key = "{ADMIN_KEY}"
        plugins = ["template"]
        [mounts.template]
        plugin = "template"
        tools.sumar = {{ name = "add", fixed = {{ b = 987654 }} }}
        tools.gret.hidden = true
        redact = ["cards"]
    """)
    page = tab_on(served).open("catalogue")
    page.get_by_role("button", name="template_add").click()
    expect(page.get_by_role("list", name="Guard")).to_have_text("renamed from sumarfixed: bredacts cards")
    expect(page.get_by_text("Hidden in template: greet")).to_be_visible()
    expect(page.get_by_text("'gret' matches no tool")).to_be_visible()
    assert "987654" not in page.content()
