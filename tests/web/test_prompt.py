import json
import re

import pytest
from playwright.sync_api import expect

from tests.web.hosting import Host
from tests.web.playground import prompt_of, user

TURNS = [
    user("Is 91 prime?"),
    {"role": "assistant", "channel": "analysis", "content": "Seven thirteens."},
    {"role": "assistant", "channel": "final", "content": "No."},
]


def test_tokens_show_their_id_and_bytes_to_the_pointer_and_the_keyboard(app, encoding):
    app.load([user("Hello 🦀")])
    tokens = prompt_of([user("Hello 🦀")]).tokens
    app.choose("Tokens")
    tooltip = app.page.get_by_role("tooltip")
    app.prompt.get_by_text("Hello", exact=True).hover()
    expect(tooltip.get_by_role("definition")).to_have_text(
        [str(tokens[3]), '"Hello"', "48 65 6c 6c 6f"]
    )
    app.prompt.focus()
    app.page.keyboard.press("Escape")
    for _ in range(6):
        app.page.keyboard.press("ArrowRight")
    expect(tooltip).to_contain_text(str(tokens[5]))
    expect(tooltip).to_contain_text(
        f"part of a characterbytes{encoding.decode_bytes([tokens[5]]).hex(' ')}"
    )


def test_ids_are_shown_and_copied(app):
    app.load(TURNS)
    app.choose("IDs")
    tokens = prompt_of(TURNS).tokens
    expect(app.prompt.locator(".token")).to_have_text([str(token) for token in tokens])
    app.click("Copy the prompt")
    expect(app.notices).to_contain_text("Copied")
    assert json.loads(app.page.evaluate("navigator.clipboard.readText()")) == tokens


def test_pointing_at_a_message_lights_its_tokens_and_the_other_way_round(app):
    app.cards.nth(2).hover()
    expect(app.prompt.locator("[data-lit]")).to_contain_text("Do I need a coat")
    app.prompt.get_by_text("sleet").hover()
    expect(app.page.locator("article[data-lit]")).to_have_accessible_name("Message 6, tool")


def test_the_bar_shares_out_every_token_against_the_context_length(app):
    budget = app.field("Token budget")
    shares = dict(
        re.fullmatch(r"(.*) (\d+)", t).groups() for t in budget.locator("li").all_text_contents()
    )
    assert {"System", "Tools", "Reasoning", "Answers"} <= shares.keys()
    total = sum(map(int, shares.values()))
    expect(app.token_count).to_have_text(str(total))
    app.field("Context length").fill(str(total // 2))
    app.page.keyboard.press("Enter")
    expect(budget).to_contain_text(f"{100 * total / (total // 2):.0f}% of")
    expect(app.field("Problems")).to_contain_text("context")


def test_dropped_reasoning_is_shown_as_dropped(app):
    app.load([*TURNS, user("And 97?")])
    app.expect_prompt(prompt_of([*TURNS, user("And 97?")]).text)
    expect(app.prompt.locator(".dropped")).to_have_text("Reasoning droppedSeven thirteens.")
    expect(app.cards.nth(1)).to_contain_text("dropped")


def test_training_shades_exactly_the_loss_mask(app):
    app.load(TURNS)
    app.field("Mode").select_option("training")
    app.choose("IDs")
    expected = prompt_of(TURNS, "training")
    learned = [str(t) for t, on in zip(expected.tokens, expected.mask, strict=True) if on]
    expect(app.prompt.locator(".learned")).to_have_text(learned)


@pytest.mark.parametrize(("label", "option"), [("Dialect", "oss"), ("Schemas", "full")])
def test_a_switch_renders_as_the_library_does(app, label, option):
    app.example("A tool call" if label == "Dialect" else "What a schema loses")
    messages = json.loads(app.export("Harmony JSON"))["messages"]
    expected = prompt_of(messages, **{label.lower(): option}).text
    assert expected != prompt_of(messages, schemas="reference").text
    app.field(label).select_option(option)
    app.expect_prompt(expected)


def test_markup_and_control_token_spellings_stay_text(app):
    text = (
        '<img src=x onerror="document.title=1"><|end|></textarea><script>document.title=1</script>'
    )
    app.load([{**user(text), "name": "<b>x</b>"}])
    expect(app.prompt).to_contain_text(text)
    assert app.prompt.locator(".control").all_text_contents().count("<|end|>") == 1
    expect(app.field("Problems")).to_contain_text("<|end|>")
    assert app.page.locator("main img, main script, main b:text-is('x')").count() == 0


def test_the_content_security_policy_blocks_inline_script_and_other_origins(app, site):
    with Host(site, cors=True) as other:
        blocked = app.page.evaluate(
            """url => new Promise(done => {
                const seen = [];
                addEventListener("securitypolicyviolation", event => {
                    if (seen.push(event.effectiveDirective) === 2) done(seen.sort());
                });
                const script = Object.assign(document.createElement("script"), { text: "1" });
                document.body.append(script);
                fetch(url).catch(() => {});
            })""",
            other.url,
        )
    assert (blocked, other.requests) == (["connect-src", "script-src-elem"], [])
    app.faults.clear()


@pytest.mark.parametrize("count", [1, 2000])
def test_a_full_context_draws_only_what_is_near_the_screen(app, count):
    lines = 13_200 // count + 1
    messages = [user(f"Line {n} of the text is here, again.\n" * lines) for n in range(count)]
    messages.append(user("The very end"))
    total = len(prompt_of(messages).tokens)
    assert total > 131_072
    app.load(messages)
    app.choose("Tokens")
    expect(app.token_count).to_have_text(f"{total:,}")

    for area in (app.prompt, app.page.locator(".cards")):
        area.evaluate("area => area.scrollTo(0, area.scrollHeight)")
    app.text_of(count + 1).fill("The very end, edited")
    app.prompt.evaluate("area => area.scrollTo(0, area.scrollHeight)")
    expect(app.prompt).to_contain_text("The very end, edited")
    assert app.prompt.locator(".token").count() < 5000
    assert app.cards.count() < 60


def test_edits_anywhere_in_a_long_message_give_the_prompt_of_its_whole_text(app):
    lines = [f"Line {number}: 🦀 今天，naïve" for number in range(1500)]
    app.load([user("\n".join(lines))])
    app.text_of(1).focus()
    # A crab and a unicorn differ only in the second half of their surrogate pairs.
    steps = [("Home", 0, "Start 🦀"), ("End", 10, "🦄 end"), ("End", 5, "🦀"), ("Home", 0, "\n")]
    text = "\n".join(lines)
    for key, deleted, typed in steps:
        app.page.keyboard.press(f"ControlOrMeta+{key}")
        for _ in range(deleted):
            app.page.keyboard.press("Shift+ArrowLeft")
        app.page.keyboard.insert_text(typed)
        text = typed + text if key == "Home" else text[:-deleted] + typed
        expected = prompt_of([user(text)])
        expect(app.token_count).to_have_text(f"{len(expected.tokens):,}")
        app.click("Copy the prompt")
        expect(app.notices).to_contain_text("Copied")
        assert app.page.evaluate("navigator.clipboard.readText()") == expected.text
        app.click("Dismiss")
        app.text_of(1).focus()

    read_every_block = """async area => {
        let text = "";
        for (const block of area.querySelectorAll(".flow > div")) {
            block.scrollIntoView();
            while (!block.firstChild) await new Promise(requestAnimationFrame);
            text += block.textContent;
        }
        return text;
    }"""
    assert app.prompt.evaluate(read_every_block) == expected.text
