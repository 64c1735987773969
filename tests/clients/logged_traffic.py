"""Clients that give a worker's log one line of each kind. The model is scripted."""

from tests.inference.scripted import FINAL, START, THOUGHT, call, reply_so_far
from tests.support import SHELF

TOOL = {"name": "count", "parameters": {**SHELF, "additionalProperties": False}}
COUNT = call("functions.count", '{"shelf":2}')


def model(prompt, is_constrained):
    written = reply_so_far(prompt)
    if "Thanks." in prompt:
        text = f"{FINAL}You are welcome.<|return|>"
    elif "<|call|>" in prompt:
        text = f"{THOUGHT}{FINAL}Three jars.<|return|>"
    elif "Slip." in prompt:
        text = THOUGHT + call("functions.count<|channel|>commentary", '{"shelf":2,}')
    elif "Retry." in prompt:
        text = THOUGHT + (COUNT if written else call("functions.count", "the second one"))
    elif "Ramble." in prompt:
        text = f"<|channel|>analysis<|message|>{'And so on. ' * 50}<|end|>{START}"
    elif "jars" in prompt:
        text = THOUGHT + COUNT
    else:
        text = f"{FINAL}Hello. Bye.<|return|>"
    return text[len(written) :]


def use(http):
    def post(route, **body):
        return http.post(route, json={"model": "gpt-oss", **body})

    def chat(*messages, **fields):
        tools = [{"type": "function", "function": TOOL}]
        return post("/v1/chat/completions", messages=list(messages), tools=tools, **fields)

    def asking(text):
        return {"role": "user", "content": text}

    def said(reply):  # As most clients do, this drops the reasoning.
        message = reply.json()["choices"][0]["message"]
        return {key: message.get(key) for key in ("role", "content", "tool_calls")}

    def respond(**body):
        return post("/v1/responses", tools=[{"type": "function", **TOOL}], **body).json()

    # Lines 1 to 5: two agents take turns. The second changes its instructions on the way.
    history = [asking("How many jars?")]
    history.append(said(chat(*history)))
    first = respond(input="How many jars?", instructions="It is 9:00.")
    call_id = history[-1]["tool_calls"][0]["id"]
    history.append({"role": "tool", "tool_call_id": call_id, "content": "3"})
    history.append(said(chat(*history)))
    result = {"type": "function_call_output", "call_id": first["output"][-1]["call_id"]}
    respond(
        input=[result | {"output": "3"}],
        instructions="It is 9:01.",
        previous_response_id=first["id"],
    )
    chat(*history, asking("Thanks."), stream=True)

    # 6 and 7 are repaired, 8 and 9 are cut, and 10 is refused.
    chat(asking("Slip."))
    chat(asking("Retry."))
    chat(asking("Ramble."), max_tokens=9)
    chat(asking("Hi."), stop=" Bye")
    chat(asking("Hi."), temperature="hot")

    # 11 to 14: the other routes, and a body that is no JSON.
    post("/v1/messages", messages=[asking("Hi, <|channel|>.")], max_tokens=99)
    post("/v1/messages/count_tokens", messages=[asking("Hi.")])
    post("/v1/completions", prompt=f"<|start|>user<|message|>Hi.<|end|>{START}", max_tokens=99)
    http.post("/v1/responses", content="{", headers={"content-type": "application/json"})
