"""Edits, opens, runs, fails, undoes and reloads in a seeded order.

After each step, every word that was typed must still be in one of the saved conversations, and
the prompt on the page must be what the library renders for the cards on the page.
"""

import json
import os
import random
import re
from pathlib import Path

from playwright.sync_api import expect

from tests.web.links import STORED_V1, fragment_of
from tests.web.playground import MODEL_FIELD, prompt_of, user
from tests.worker.script import SCENES

SEED = int(os.environ.get("HARMONY_FUZZ_SEED", "1"))
ROUNDS = 10 if os.environ.get("HARMONY_FUZZ_EXAMPLES") else 2

# The cards as they stand on the screen. Those with settings are read from the export instead.
CARDS = """() => [...document.querySelectorAll(".cards article")].map(card => ({
    role: card.querySelector("select").value,
    ...Object.fromEntries([...card.querySelectorAll(".chip")].map(chip => [
        { to: "recipient", type: "content_type" }[chip.innerText] ?? chip.innerText,
        chip.querySelector("input").value || null,
    ])),
    content: card.querySelector(".settings") ? null : card.querySelector("textarea").value,
}))"""


class Walk:
    def __init__(self, app, host):
        self.app, self.host = app, host
        self.chance = random.Random(SEED)
        self.typed = set()

    def word(self):
        self.typed.add(word := f"typed{self.chance.randrange(10**9)}x")
        return word

    def mend(self):
        """What a user does when Run waits for unfinished JSON."""
        if self.app.button("Set it aside").is_visible():
            self.app.click("Set it aside")

    def ask(self, text, model="tiny"):
        self.mend()
        self.step_add_a_message(text)
        self.app.tab("Run")
        self.app.field(MODEL_FIELD).fill(f"{self.host.origin}/models/{model}")
        self.app.run()

    def until_idle(self):
        expect(self.app.button("Stop")).to_be_hidden()

    def step_add_a_message(self, text=""):
        self.app.click("Add user message")
        expect(self.app.cards.last.get_by_role("textbox")).to_be_focused()
        self.app.page.keyboard.insert_text(self.word() + text)

    def step_type_in_a_card(self):
        boxes = self.app.page.get_by_role("textbox", name="Text of message").all()
        if boxes:
            box = self.chance.choice(boxes)
            box.fill(f"{box.input_value()} {self.word()}")

    def step_leave_the_json_unfinished(self):
        self.mend()
        self.app.choose("JSON")
        self.app.type_into(self.app.field("Conversation as JSON"), f'["{self.word()}')
        self.app.choose("Cards")

    def step_open_a_file(self):
        self.app.load([user(self.word())])

    def step_open_output(self):
        self.app.choose_file("out.txt", f"<|channel|>final<|message|>{self.word()}<|return|>")
        expect(self.app.dialog).to_be_hidden()

    def step_open_a_bad_file(self):
        self.app.choose_file("bad.json", "{oops")
        expect(self.app.dialog.get_by_role("alert")).to_be_visible()
        self.app.click("Close", self.app.dialog)

    def step_step_through_a_dataset(self):
        self.app.choose_file("rows.jsonl", "\n".join(json.dumps([user(t)]) for t in "ab"))
        expect(self.app.dialog).to_be_hidden()
        self.step_type_in_a_card()
        self.app.click("Next row")
        expect(self.app.text_of(2)).to_have_value("b")

    def step_open_an_example(self):
        self.app.example(self.chance.choice(["A tool call", "Reasoning is dropped"]))

    def step_open_a_link(self):
        self.app.page.goto(self.host.url + fragment_of(STORED_V1))
        expect(self.app.button("Keep it")).to_be_visible()

    def step_go_to_another_conversation(self):
        self.app.click("Conversations")
        expect(self.app.field("Saved conversations")).to_have_attribute("aria-busy", "false")
        self.chance.choice(self.app.saved.all()).get_by_role("button").first.click()

    def step_run(self):
        self.ask(" Hello")
        self.until_idle()

    def step_run_again(self):
        self.step_run()
        self.step_type_in_a_card()
        self.app.run("Run again")
        self.until_idle()

    def step_fail_to_run(self):
        self.ask("", model="missing")
        expect(self.app.panel.get_by_role("alert")).to_contain_text("config.json")

    def step_type_a_result(self):
        self.app.load(SCENES["call"].conversation.to_dict()["messages"])
        self.ask("")
        self.app.field("Tool result").fill(self.word())

    def step_interrupt_a_run(self):
        self.step_open_a_file()
        self.ask(" for ever")
        expect(self.app.reply).to_contain_text("Counting: one")
        steps = [self.step_add_a_message, self.step_open_an_example, self.step_type_in_a_card]
        self.chance.choice(steps)()
        self.app.click("Stop") if self.chance.random() < 0.5 else self.step_reload()
        self.until_idle()

    def step_delete_and_undo(self):
        if self.app.cards.count():
            self.app.click("Delete", self.chance.choice(self.app.cards.all()))
            self.app.click("Undo")

    def step_undo_and_redo(self):
        self.step_type_in_a_card()
        self.step_add_a_message()
        for name in ("Undo", "Undo", "Redo", "Redo"):
            self.app.click(name)

    def step_undo_an_opening(self):
        self.step_open_a_file()
        self.app.click("Undo")

    def step_reload(self):
        self.app.page.reload()

    def check(self):
        app = self.app.wait()
        app.click("Conversations")
        with app.page.expect_download() as download:
            app.click("Export all", app.dialog)
        app.click("Close", app.dialog)
        saved = Path(download.value.path()).read_text(encoding="utf-8")
        assert self.typed - set(re.findall(r"typed\d+x", saved)) == set()

        app.tab("Prompt")
        if app.button("Set it aside").is_visible():
            expect(app.token_count).to_have_text("–")
            return
        exported = json.loads(app.export("Harmony JSON"))["messages"]
        shown = [
            card if card["content"] is not None else message
            for card, message in zip(app.page.evaluate(CARDS), exported, strict=True)
        ]
        switches = {name: app.field(name.title()).input_value() for name in ("mode", "schemas")}
        app.expect_prompt(prompt_of(shown, **switches).text)


def test_no_order_of_steps_loses_text_or_shows_another_prompt(new_playground, host):
    # Tall enough that every card and token is drawn.
    app = new_playground(viewport={"width": 1200, "height": 4000}).visit(host.url)
    walk = Walk(app, host)
    app.use_model(host)
    app.set_sampling(max_tokens=600)
    steps = [name for name in vars(Walk) if name.startswith("step_")] * ROUNDS
    walk.chance.shuffle(steps)
    for number, step in enumerate(steps):
        print(f"Seed {SEED}, step {number}: {step}")
        getattr(walk, step)()
        walk.check()
