"""Edits, opens, runs, evaluates, fails, undoes and reloads in a seeded order.

It has two tabs and two servers. After each step:

- every word that was typed is still in one of the saved conversations;
- the prompt on the page is what the library renders for the cards on the page;
- each reply is in the conversation that it answers;
- a request or a log that was opened still has all that no card shows;
- no server has had the other's key;
- the focus is on the page.
"""

import json
import os
import random
import re
from pathlib import Path

from playwright.sync_api import expect

from tests.inference.scripted import FINAL
from tests.web.links import STORED_V1, fragment_of
from tests.web.playground import MODEL_FIELD, prompt_of, user
from tests.web.scripted_server import serving
from tests.web.test_logs import Table
from tests.worker.script import SCENES

SEED = int(os.environ.get("HARMONY_FUZZ_SEED", "1"))
ROUNDS = 10 if os.environ.get("HARMONY_FUZZ_EXAMPLES") else 1
WORD = re.compile(r"typed\d+x")
UNSHOWN = {"store": False, "metadata": {"id": 2**60}}

# The cards as they stand on the screen. Those with settings are read from the export instead.
CARDS = """() => [...document.querySelectorAll(".cards article")].map(card => ({
    role: card.querySelector("select").value,
    ...Object.fromEntries([...card.querySelectorAll(".chip")].map(chip => [
        { to: "recipient", type: "content_type" }[chip.innerText] ?? chip.innerText,
        chip.querySelector("input").value || null,
    ])),
    content: card.querySelector(".settings") ? null : card.querySelector("textarea").value,
}))"""


def echo(prompt, _is_constrained):
    """Names the last word that was typed, which tells what it was asked."""
    return f"{FINAL}echo-{WORD.findall(prompt)[-1]}<|return|>"


class Walk:
    def __init__(self, tabs, host, servers):
        self.app, self.other_tab = tabs
        self.host = host
        self.servers = servers
        self.chance = random.Random(SEED)
        self.typed = set()
        # By the names of their files.
        self.requests = {}
        self.logs = {}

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
        self.app.choose("In this browser")
        self.app.field(MODEL_FIELD).fill(f"{self.host.origin}/models/{model}")
        self.app.run()

    def connect(self, with_key):
        server = self.chance.choice(self.servers)
        self.app.tab("Run")
        self.app.choose("On a server")
        self.app.field("Server URL").fill(server.url)
        if with_key:
            self.app.field("API key").fill(server.own_key)
        self.app.click("Connect")
        expect(self.app.panel).to_contain_text("Connected to")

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

    def step_open_a_request(self):
        word = self.word()
        self.requests[f"{word}.json"] = request = {"messages": [user(word)], **UNSHOWN}
        self.app.choose_file(f"{word}.json", json.dumps(request))
        expect(self.app.dialog).to_be_hidden()
        assert json.loads(self.app.export("Chat Completions")) == request

    def step_step_through_a_log(self):
        name = f"log-{len(self.logs)}.jsonl"
        answer = {"role": "assistant", "content": "Yo", "thinking": "Hm.", "weight": 0}
        self.logs[name] = [{"id": text, "messages": [user(text), answer]} for text in "abc"]
        self.app.choose_file(name, "\n".join(map(json.dumps, self.logs[name])))
        expect(self.app.dialog).to_be_hidden()
        self.app.text_of(2).fill(self.word())
        self.app.click("Next row")
        expect(self.app.text_of(2)).to_have_value("b")

    def step_run_on_a_server_and_leave(self):
        self.mend()
        self.step_add_a_message()
        self.connect(with_key=True)
        self.app.run()
        self.chance.choice([self.step_open_an_example, self.step_open_a_file])()
        self.until_idle()

    def step_change_only_the_address(self):
        self.connect(with_key=True)
        self.connect(with_key=False)

    def step_evaluate_and_leave(self):
        self.step_open_a_file()
        self.app.name.fill(name := self.word())
        self.connect(with_key=False)
        self.app.choose("Evaluate")
        self.app.field("Runs of each").fill("2")
        self.app.click("Start the runs")
        self.step_open_a_file()
        self.until_idle()
        results = self.app.page.get_by_role("region", name="Results")
        expect(results).to_be_hidden()
        self.app.show(name)
        expect(results).to_contain_text(f"echo-{self.app.text_of(1).input_value()}")
        self.app.choose("One reply")

    def step_go_to_the_other_tab(self):
        self.app, self.other_tab = self.other_tab, self.app
        self.app.page.bring_to_front()
        self.step_type_in_a_card()
        self.step_change_only_the_address()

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
        self.step_open_a_file()  # Under a response format, the model may get no reply in.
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

    def check_log(self):
        table = Table(self.app)
        if not table.panel.is_visible():
            return
        rows = self.logs[table.panel.get_by_role("heading").inner_text()]
        for line, row in zip(table.download("Download all rows"), rows, strict=True):
            written = json.loads(line)
            assert written["id"] == row["id"]
            assert b'"thinking": "Hm.' in line
            assert b'"weight": 0' in line
            assert b"echo-" not in line
            assert written == row or WORD.search(line.decode())
        self.app.click("Dismiss")

    def check(self):
        app = self.app.wait()
        if app.page.evaluate("window.hasBeenUsed"):
            app.expect_focus()
        for server in self.servers:
            assert server.keys <= {server.own_key, None}
        self.check_log()
        app.click("Conversations")
        with app.page.expect_download() as download:
            app.click("Export all", app.dialog)
        app.click("Close", app.dialog)
        saved = Path(download.value.path()).read_text(encoding="utf-8")
        assert self.typed - set(WORD.findall(saved)) == set()
        for conversation in json.loads(saved)["conversations"]:
            text = json.dumps(conversation["draft"])
            for word in re.findall(f"echo-({WORD.pattern})", text):
                assert re.search(f"(?<!echo-){word}", text)
            if conversation["name"] in self.requests:
                original = json.loads(conversation["draft"]["original"])
                assert original == self.requests[conversation["name"]]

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


def test_no_order_of_steps_breaks_a_rule(new_playground, host):
    # Tall enough that every card and token is drawn.
    first = new_playground(viewport={"width": 1200, "height": 4000})
    # A page that has just loaded has no focus to lose.
    first.page.context.add_init_script("addEventListener('focusin', () => { hasBeenUsed = true })")
    first.visit(host.url).use_model(host)
    first.set_sampling(max_tokens=600)
    second = new_playground(first.page.context).visit(host.url)
    with serving(echo) as one, serving(echo) as other:
        one.own_key = "sk-one"
        other.own_key = "sk-other"
        take(Walk([first, second], host, [one, other]))
    assert "sk-one" in one.keys or "sk-other" in other.keys


def take(walk):
    steps = [name for name in vars(Walk) if name.startswith("step_")] * ROUNDS
    steps += ["step_go_to_the_other_tab", "step_reload"] * ROUNDS
    walk.chance.shuffle(steps)
    for number, step in enumerate(steps):
        print(f"Seed {SEED}, step {number}: {step}")
        getattr(walk, step)()
        walk.check()
