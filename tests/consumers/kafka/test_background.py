import threading

from kafka.errors import KafkaError

from playstyle.consumers.kafka.background import RestartingThread
from support.service import wait_for


def test_failing_work_is_reported_logged_once_and_started_afresh(caplog):
    failures, mended = [KafkaError("second"), KafkaError("first")], threading.Event()

    def work():
        if failures:
            raise failures.pop()
        mended.wait()
        yield
        thread.stopping.wait()

    thread = RestartingThread("copier", work)
    thread.start()
    wait_for(lambda: thread.problem == "copier: KafkaError: second", 10)
    mended.set()
    wait_for(lambda: not thread.problem, 10)
    thread.stop()
    assert caplog.messages == ["The copier is failing: KafkaError: first"]
