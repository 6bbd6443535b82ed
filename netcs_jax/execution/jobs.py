"""One piece of work a run: taken from the cache, or done in parallel and then kept."""

import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
from tqdm.auto import tqdm

from netcs_jax.data.archive.run import Run
from netcs_jax.errors import InputError, Problems, naming
from netcs_jax.execution import pools
from netcs_jax.execution.cache import CODE, Arrays, Cache

_THIS_PROCESS = uuid.uuid4().hex
# So many failures have one cause, which the user should not wait for.
_MOST_FAILURES = 20


class Job(NamedTuple):
    run: Run
    label: str
    work: Callable[[], Arrays]
    settings: Any
    """All but the run that the outcome depends on. With None it is done here and not kept."""


@dataclass(frozen=True)
class Runner:
    """How a workflow does its long work."""

    cache: Cache
    progress: bool = False

    def complete(
        self, jobs: Sequence[Job], title: str, take: Callable[[int, Arrays], None]
    ) -> None:
        """Hand each job's index and outcome to `take`, in any order.

        A bad run costs no other its work: the error comes last, and names all of them.
        """
        problems, waiting = Problems(), {}
        with tqdm(desc=title, total=len(jobs), unit="run", disable=not self.progress) as bar:

            def finish(index: int, outcome: Arrays) -> None:
                with naming(jobs[index].label):
                    take(index, outcome)
                bar.update()

            for index, job in enumerate(jobs):
                key = self.cache.key([job.run], job.settings)
                if (outcome := self.cache.load(key)) is None:
                    waiting[index] = key
                    continue
                with problems:
                    finish(index, outcome)
            if cached := len(jobs) - len(waiting):
                bar.set_postfix_str(f"{cached} from the cache")
            for index, future in _in_parallel({at: jobs[at] for at in waiting}):
                with problems:
                    job = jobs[index]
                    if type(future.exception()).__name__ == "KilledWorker":
                        raise InputError(
                            f"{job.label}: its workers died, perhaps for lack of memory"
                        )
                    outcome = future.result()
                    if waiting[index] == self.cache.key([job.run], job.settings):
                        self.cache.store(waiting[index], outcome)
                    finish(index, outcome)
                if len(problems.messages) >= _MOST_FAILURES:
                    break
        if waiting:
            self.cache.prune()
        problems.refuse()

    def outcomes(self, jobs: Sequence[Job], title: str) -> list[Arrays]:
        """All of them, in order."""
        found: dict[int, Arrays] = {}
        self.complete(jobs, title, found.__setitem__)
        return [found[index] for index in range(len(jobs))]


def _in_parallel(jobs: dict[int, Job]) -> Iterator[tuple[int, Future]]:
    """Each job as it ends. Few are submitted ahead, so that memory does not grow with them."""
    portable = {at for at, job in jobs.items() if job.run.portable and job.settings is not None}
    size = sum(len(jobs[at].run.months) * jobs[at].run.grid.size for at in portable)
    queue, running = deque(jobs), {}
    with pools.threads() as here, pools.elsewhere(len(portable), size) as there:
        try:
            while queue or running:
                pool, count = there if there and queue and queue[0] in portable else here
                if queue and len(running) < count + 1:
                    index = queue.popleft()
                    label, work = jobs[index].label, jobs[index].work
                    running[pool.submit(_perform, label, work, _THIS_PROCESS, CODE)] = index
                    continue
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    if isinstance(error := future.exception(), BrokenExecutor):
                        raise error
                    yield running.pop(future), future
        except BrokenExecutor as error:
            raise ChildProcessError(
                "A worker was killed, perhaps for lack of memory. Run again, with fewer workers if "
                "need be; the finished runs are in the cache"
            ) from error
        finally:
            for future in running:
                future.cancel()


def _perform(label: str, work: Callable[[], Arrays], caller: str, code: str) -> Arrays:
    if code != CODE:
        raise InputError(
            "A worker runs another version of netcs_jax; install the same, and restart"
        )
    if caller != _THIS_PROCESS:
        # Every process that starts JAX on a GPU takes most of its memory.
        jax.config.update("jax_platforms", "cpu")
    with jax.enable_x64(True), naming(label):
        return work()
