"""Agents and Catalogue show groups, and where each grant comes from."""

from playwright.sync_api import expect

from tests.gateway.admin.console.browsing import ADMIN_KEY


def test_a_grant_is_traced_to_its_group(serve, tab_on):
    served = serve(f"""
        admin_key = "{ADMIN_KEY}"
        plugins = ["template"]
        agents.bot.groups = ["eng"]
        groups.eng = {{ allow = ["template_sumar"], deny = ["nothing_here"] }}
        groups.staff = {{ allow = ["template_greet"], members = ["*@example.com"] }}
    """)
    page = tab_on(served).open("agents")
    expect(page.get_by_role("region", name="bot")).to_contain_text("template_sumarfrom eng")
    eng = page.get_by_role("region", name="Group eng")
    expect(eng).to_contain_text("In groups.eng.deny, 'nothing_here' matches nothing.")
    eng.get_by_role("link", name="Its catalogue").click()
    expect(page.get_by_role("button", name="template_sumar")).to_contain_text("allowed by groups.eng")
    page.get_by_label("Or a person").fill("ana@example.com")
    page.get_by_role("button", name="allowed by groups.staff").click()
    expect(page.get_by_text("never in a person's name")).to_be_visible()
