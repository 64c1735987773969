import asyncio

from harmony.inference.servers.token_pool import TokenPool


def admissions(capacity, sizes):
    """The jobs that run at first, and after each end of the one that came first among them."""

    async def play():
        pool = TokenPool(capacity)
        running = {}

        async def job(number, tokens):
            async with pool.claim(tokens):
                running[number] = asyncio.Event()
                await running[number].wait()
                del running[number]

        tasks = [asyncio.create_task(job(*entry)) for entry in enumerate(sizes)]
        rounds = []
        while True:
            for _ in range(5):
                await asyncio.sleep(0)
            if all(task.done() for task in tasks):
                return rounds
            rounds.append(sorted(running))
            running[min(running)].set()

    return asyncio.run(play())


def test_jobs_that_do_not_fit_together_take_turns():
    assert admissions(100, [60, 60, 60]) == [[0], [1], [2]]


def test_a_small_job_passes_a_waiting_one_unless_that_would_delay_it():
    assert admissions(100, [60, 60, 30]) == [[0, 2], [1, 2], [2]]
    assert admissions(100, [60, 90, 30]) == [[0], [1], [2]]


def test_a_job_larger_than_the_pool_runs_alone():
    assert admissions(100, [10, 500, 10]) == [[0], [1], [2]]
