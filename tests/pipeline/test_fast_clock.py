import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.pipeline.fast_clock import run_fast


def costing(seconds):
    asyncio.get_running_loop().charge(seconds)
    return time.monotonic()


async def elapsed(awaitable):
    began = time.monotonic()
    await awaitable
    return time.monotonic() - began


def test_both_system_clocks_follow_the_loop_and_are_put_back():
    async def an_hour():
        began = time.time()
        return await elapsed(asyncio.sleep(3600)), time.time() - began

    originals = time.time, time.monotonic, ThreadPoolExecutor.submit
    assert run_fast(an_hour()) == (3600, 3600)
    assert (time.time, time.monotonic, ThreadPoolExecutor.submit) == originals


def test_other_threads_keep_real_time():
    seen = []

    async def look():
        thread = threading.Thread(target=lambda: seen.append(time.time()))
        thread.start()
        thread.join()

    before = time.time()
    run_fast(look())
    assert before <= seen[0] <= time.time()


@pytest.mark.parametrize("scale", [0, 1, 3])
def test_a_job_takes_its_cpu_time_times_the_scale(scale):
    took = run_fast(elapsed(asyncio.to_thread(costing, 10)), scale)
    assert took == pytest.approx(10 * scale, abs=0.2)


def test_a_job_does_not_hold_up_the_loop_but_work_on_the_loop_does():
    async def main():
        job = asyncio.ensure_future(asyncio.to_thread(costing, 10))
        beside = await elapsed(asyncio.sleep(1))
        await job
        began = costing(10)
        await asyncio.sleep(0)
        return beside, time.monotonic() - began

    assert run_fast(main(), 1) == pytest.approx((1, 10), abs=0.2)


def test_a_pools_jobs_queue_and_a_cancelled_one_takes_no_time():
    async def main():
        pool = ThreadPoolExecutor(1)
        first, skipped, last = (pool.submit(costing, 10) for _ in range(3))
        assert skipped.cancel() and not first.cancel()
        return await elapsed(asyncio.wrap_future(last))

    assert run_fast(main(), 1) == pytest.approx(20, abs=0.2)


def test_a_jobs_exception_reaches_its_caller():
    with pytest.raises(ZeroDivisionError):
        run_fast(asyncio.to_thread(divmod, 1, 0))


def test_waiting_on_nothing_is_an_error_and_not_a_hang():
    with pytest.raises(RuntimeError, match="--clock real"):
        run_fast(asyncio.Event().wait())


def test_a_slow_shutdown_of_the_default_pool_does_not_fail_a_finished_run():
    class SlowToStop(ThreadPoolExecutor):
        def shutdown(self, wait=True):
            time.sleep(0.2 * wait)
            super().shutdown(wait)

    async def main():
        asyncio.get_running_loop().set_default_executor(SlowToStop())
        return await asyncio.to_thread(abs, -1)

    assert run_fast(main()) == 1
