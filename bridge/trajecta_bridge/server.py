"""The program that a worker process runs: start R, then answer requests one at a time.

A request is ``(script, function, arguments)``, or None to ask whether the worker is alive. Any
number of ``("output", text)`` messages may come before the answer, ``("done", result)``.
"""

import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from trajecta_bridge.errors import RError
from trajecta_bridge.installation import SESSION_SCRIPT


def serve(requests: Connection, replies: Connection, scratch: str) -> None:
    pending: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests, pending, scratch), daemon=True).start()
    invoke = _start_r(lambda text: replies.send(("output", text)))
    # Ctrl-C reaches the whole process group. Dying of it also stops calls made from threads,
    # which never see KeyboardInterrupt.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    while True:
        request = pending.get()
        replies.send(("done", request and invoke(*request)))


def _listen(requests: Connection, pending: SimpleQueue[Any], scratch: str) -> None:
    """Exit once the caller is gone. rpy2 releases the GIL, so this works while R is busy."""
    try:
        while True:
            pending.put(requests.recv())
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


def _start_r(write: Callable[[str], None]) -> Callable[..., dict[str, Any]]:
    from rpy2 import rinterface
    from rpy2.rinterface_lib import callbacks, embedded

    from trajecta_bridge.conversion import from_r, to_r
    from trajecta_bridge.values import plain

    embedded.set_initoptions(("R", "--quiet", "--no-save", "--no-restore", "--no-site-file"))
    rinterface.initr(interactive=False)
    callbacks.consolewrite_print = callbacks.consolewrite_warnerror = write
    session = rinterface.baseenv["new.env"](parent=rinterface.baseenv)
    rinterface.baseenv["sys.source"](to_r(plain(str(SESSION_SCRIPT))), session)

    def invoke(*request: Any) -> dict[str, Any]:
        try:
            return from_r(session["invoke"](*map(to_r, request)))
        except (RError, embedded.RRuntimeError) as error:
            return {"error": [str(error)]}

    return invoke


if __name__ == "__main__":
    request_pipe, reply_pipe = map(int, sys.argv[1:3])
    for pipe in request_pipe, reply_pipe:
        os.set_inheritable(pipe, False)  # a program that R starts must not hold them open
    serve(Connection(request_pipe, writable=False), Connection(reply_pipe), sys.argv[3])
