"""Drives the playground as a user would: by labels and roles."""

import re
from pathlib import Path

from playwright.sync_api import expect

import harmony

MODEL_FIELD = "Model: a hub id or a URL"


def user(text):
    return {"role": "user", "content": text}


def prompt_of(messages, mode="completion", **options):
    """What the native library renders for Harmony JSON messages."""
    conversation = harmony.Conversation.from_dict({"messages": messages})
    encoding = harmony.load_harmony_encoding_sync(**{"schemas": "full", **options})
    return encoding.render_prompt(conversation, mode)


class Playground:
    def __init__(self, page):
        self.page = page
        self.faults = []
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self._note)
        self.prompt = page.get_by_role("region", name="Rendered prompt")
        self.cards = page.get_by_role("region", name="Conversation").get_by_role("article")
        self.panel = page.get_by_role("tabpanel")
        self.dialog = page.get_by_role("dialog")
        self.notices = page.get_by_label("Notifications")
        self.problems = page.locator(".problems")
        self.aside = page.get_by_role("group", name="Set aside")
        self.name = page.get_by_label("Name of the conversation")
        self.saved = page.get_by_label("Saved conversations").get_by_role("listitem")
        self.runs = page.get_by_role("region", name="Runs").get_by_role("listitem")
        self.token_count = page.get_by_test_id("token-count")

    def _note(self, message):
        # Chromium's own editing tries an inline style when text replaces a coloured selection.
        if re.search("^(?!Applying inline style).*Content Security Policy|Traceback", message.text):
            self.faults.append(message.text)

    def visit(self, url):
        self.page.goto(url)
        return self.wait()

    def wait(self):
        """Until Python has rendered and checked the conversation."""
        self.page.wait_for_selector(".problems[aria-busy=false]", state="attached")
        return self

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def click(self, name, within=None):
        self.button(name, within).first.click()

    def field(self, label, within=None):
        return (within or self.page).get_by_label(label, exact=True)

    def choose(self, name):
        self.page.get_by_role("radio", name=name, exact=True).last.check()

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def menu(self, item):
        self.click("More")
        self.click(item)

    def text_of(self, number):
        return self.page.get_by_role("textbox", name=f"Text of message {number}", exact=True)

    def example(self, title):
        self.click("Examples")
        self.dialog.get_by_role("button", name=title).click()
        self.click("Dismiss")

    def choose_file(self, name, data):
        self.click("Open")
        with self.page.expect_file_chooser() as chooser:
            self.click("Choose a file…")
        data = data.encode() if isinstance(data, str) else data
        chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": data})

    def load(self, messages):
        conversation = harmony.Conversation.from_dict({"messages": messages})
        self.choose_file("test.json", conversation.to_json())
        expect(self.notices).to_contain_text("Opened test.json.")
        self.click("Dismiss")

    def show(self, title):
        """Go to a saved conversation."""
        self.click("Conversations")
        self.saved.filter(has_text=title).first.get_by_role("button").first.click()

    def paste(self, text):
        self.page.evaluate("text => navigator.clipboard.writeText(text)", text)
        self.page.keyboard.press("ControlOrMeta+v")

    def texts(self):
        return [message.text for message in self.messages()]

    def export(self, name):
        self.click("Export")
        self.dialog.get_by_role("radio", name=name, exact=True).check()
        with self.page.expect_download() as download:
            self.click("Download")
        self.click("Close", self.dialog)
        return Path(download.value.path()).read_bytes().decode()

    def messages(self):
        return harmony.Conversation.from_json(self.export("Harmony JSON")).messages

    def share(self):
        self.click("Share")
        link = self.field("Share link").input_value()
        self.click("Close", self.dialog)
        return link

    def expect_prompt(self, text):
        """The prompt on the page is `text`, to the last space."""
        self.page.wait_for_function(
            """text => [...document.querySelectorAll(".prompt .flow")]
                .map(flow => flow.textContent).join("") === text""",
            arg=text,
        )

    def type_into(self, editor, text):
        """Replace an editor's text as a paste would, with no brackets closed for it."""
        editor.click()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(text)

    def run(self, option="Run"):
        if option != "Run":
            self.click("Options of Run")
        self.click(option, self.page.get_by_role("banner"))

    def expect_focus(self):
        """The keyboard has a place on the page."""
        self.page.wait_for_function("() => document.activeElement !== document.body")

    def set_sampling(self, **values):
        for label, value in values.items():
            self.field(label.replace("_", " ").capitalize()).fill(str(value))

    def use_model(self, host, model="tiny"):
        """One of onnx_models.py, in the browser."""
        self.tab("Run")
        self.choose("In this browser")
        self.field(MODEL_FIELD).fill(f"{host.origin}/models/{model}")
        self.set_sampling(temperature=0, top_p="", seed="", max_tokens=100_000)

    def expect_run(self, status):
        expect(self.reply.get_by_role("status").first).to_have_text(status)

    @property
    def reply(self):
        return self.page.get_by_role("region", name="Reply", exact=True)

    def python_worker(self):
        return next(worker for worker in reversed(self.page.workers) if "/python-" in worker.url)
