"""A two-step tool task and a second question: python openai_agents.py MODE"""

import asyncio
import sys

from agents import Agent, Runner, function_tool, set_default_openai_api, set_tracing_disabled


@function_tool
def count_jars(shelf: int) -> str:
    """Counts jars."""
    return f"{shelf * 11} jars"


async def ask(question, mode, **options):
    agent = Agent(name="Helper", instructions="Count.", model="gpt-oss-20b", tools=[count_jars])
    if mode == "streamed":
        result = Runner.run_streamed(agent, question, **options)
        async for _ in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, question, **options)
    print(result.final_output)
    return result


async def main(mode):
    set_default_openai_api("chat_completions" if mode == "chat" else "responses")
    if mode == "chained":
        first = await ask("How many jars?", mode, auto_previous_response_id=True)
        await ask("Thanks.", mode, previous_response_id=first.last_response_id)
    else:
        first = await ask("How many jars?", mode)
        await ask([*first.to_input_list(), {"role": "user", "content": "Thanks."}], mode)


if __name__ == "__main__":
    set_tracing_disabled(True)
    asyncio.run(main(sys.argv[1]))
