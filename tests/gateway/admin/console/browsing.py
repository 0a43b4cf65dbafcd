"""One tab on a gateway's console, which notes whatever a page must never do."""

from playwright.sync_api import expect

from tests.support.processes import PROJECT
from tests.support.requirements import require

ADMIN_KEY = "fictional-admin-key"
AXE = PROJECT / "tests/node/node_modules/axe-core/axe.min.js"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
SERIOUS_FINDINGS = """async () => (await axe.run({ resultTypes: ["violations"], preload: false })).violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)"""


class Tab:
    def __init__(self, page, served):
        self.page, self.served = page, served
        self.faults = []
        self.expected_faults = []
        page.on("console", lambda line: line.type in ("error", "warning") and self.faults.append(line.text))
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("dialog", lambda dialog: (self.faults.append(f"alert {dialog.message}"), dialog.dismiss()))
        page.on("request", self._check_host)

    def open(self, route="", key=ADMIN_KEY):
        self.page.goto(f"{self.served.base}/admin#/{route}")
        if key:
            self.sign_in(key)
            expect(self.page.get_by_role("navigation")).to_be_visible()
        return self.page

    def sign_in(self, key):
        self.page.get_by_label("Admin key").fill(key)
        self.page.keyboard.press("Enter")

    def press(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("navigation").get_by_role("link", name=name)

    def expect_toast(self, text):
        expect(self.page.locator(".toast").last).to_contain_text(text)

    def await_polls(self, path):
        """The second request shows that the answer to the first has been drawn."""
        for _ in range(2):
            with self.page.expect_response(lambda response: f"/admin/api/{path}" in response.url):
                self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def check_appearance(self):
        """In light, in dark and on a phone: no serious finding of axe's, and no scrolling sideways."""
        require(AXE.exists(), "axe-core is not installed: run `npm ci --prefix tests/node`")
        expect(self.page.locator(".loading")).to_have_count(0)
        assert self.page.locator(".injected").count() == 0
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE.read_text(encoding="utf-8"))
        for scheme, size in [("light", PHONE), ("dark", DESKTOP), ("light", DESKTOP)]:
            self.page.emulate_media(color_scheme=scheme)
            self.page.set_viewport_size(size)
            assert self.page.evaluate(SERIOUS_FINDINGS) == [], (scheme, size)
            assert self.page.evaluate("document.documentElement.scrollWidth") <= size["width"]

    def unexpected_faults(self):
        return [fault for fault in self.faults if not any(text in fault for text in self.expected_faults)]

    def _check_host(self, request):
        if not request.url.removeprefix("blob:").startswith((f"{self.served.base}/", "data:")):
            self.faults.append(f"a request to {request.url}")
