"""Uses the console as a person does: by what things are called."""

from playwright.sync_api import expect

from harness import ACCOUNT, REGION, admit_rule, create_queue
from harness.functions import route

# Not localhost, so the browser treats its pages as insecure.
PLAIN_HOST = "console.test"


def arn(service, resource):
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{resource}"


def route_with_dead_letters(server, name, target_arn, **target):
    """A rule for the source `name` whose failures go to the queue `dlq`."""
    dead_letters = create_queue(server.sqs, "dlq")
    rule = route(server, name, target_arn, DeadLetterConfig={"Arn": arn("sqs", "dlq")}, **target)
    admit_rule(server.sqs, dead_letters, rule)
    return dead_letters


class Console:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.main, self.dialog = page.get_by_role("main"), page.get_by_role("dialog")
        self.map = page.get_by_role("group", name="Map")

    def open(self, path=""):
        self.page.goto(f"{self.url}/console#/{path}")

    def open_resource(self, service, resource, tab="overview"):
        self.open(f"resource/{arn(service, resource)}?tab={tab}")

    def press(self, name):
        self.main.get_by_role("button", name=name, exact=True).click()

    def enter(self, fields):
        for label, value in fields.items():
            field = self.dialog.get_by_label(label, exact=True)
            if isinstance(value, dict):
                field.set_input_files(value)
            elif field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(label=value)
            else:
                field.fill(value)

    def submit(self, opener, fields=None):
        """Opens a dialog, fills it in, confirms it, and expects it to close."""
        self.press(opener)
        self.enter(fields or {})
        self.dialog.get_by_role("button").last.click()
        self.page.locator("dialog .notice.bad, body:not(:has(dialog))").wait_for()
        assert self.dialog.all_inner_texts() == []

    def expect_text(self, text):
        expect(self.main).to_contain_text(text)

    def expect_heading(self, text):
        expect(self.main.get_by_role("heading", level=1)).to_contain_text(text)
