"""One thread starts an observer while another adds a watch. That watch must then be running."""

import tempfile
import threading

from watchdog.events import FileSystemEventHandler
from watchdog.observers.polling import PollingObserver


async def main():
    with tempfile.TemporaryDirectory() as folder:
        observer = PollingObserver()
        threads = [
            threading.Thread(target=observer.start),
            threading.Thread(target=observer.schedule, args=[FileSystemEventHandler(), folder]),
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        running = [emitter.is_alive() for emitter in observer.emitters]
        observer.stop()
        observer.join()
    assert running == [True], "the watch was accepted but never started"
