"""`Dialogue`: runs a function that calls back for answers, and pauses it at each question.

An optimiser of SciPy's is such a function. It waits in a thread of its own, which only ever runs
while the caller waits for it.
"""

import threading
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import TypeAlias

from gillespie_dask.typedefs import Floats

Ask: TypeAlias = Callable[[Floats], Floats]
_Questions: TypeAlias = "SimpleQueue[Floats | BaseException | None]"
_Answers: TypeAlias = "SimpleQueue[Floats | None]"


class _Dropped(BaseException):
    """Nobody is left to answer."""


class Dialogue:
    """A function that has got as far as its `question`, which is None once it has returned.

    Its thread ends with the function, or when the dialogue is no longer referred to.
    """

    def __init__(self, function: Callable[[Ask], None]) -> None:
        self._questions: _Questions = SimpleQueue()
        self._answers: _Answers = SimpleQueue()
        weakref.finalize(self, self._answers.put, None)
        arguments = function, self._questions, self._answers
        threading.Thread(target=_run, args=arguments, name="optimiser", daemon=True).start()
        self.question = self._next_question()

    def answer(self, answer: Floats) -> None:
        """Let the function go on to its next question."""
        self._answers.put(answer)
        self.question = self._next_question()

    def _next_question(self) -> Floats | None:
        question = self._questions.get()
        if isinstance(question, BaseException):
            raise question
        return question


def _run(function: Callable[[Ask], None], questions: _Questions, answers: _Answers) -> None:
    def ask(question: Floats) -> Floats:
        questions.put(question)
        answer = answers.get()
        if answer is None:
            raise _Dropped
        return answer

    try:
        function(ask)
    except BaseException as error:  # which the caller raises, if there still is one
        questions.put(error)
    else:
        questions.put(None)
