"""Read an object whose ranges stall, and leave meanwhile: by the end of the program, or by Ctrl-C."""

import os
import signal
import sys
import threading
import time

import tffs

uri, ending = sys.argv[1:]


def wait_for_transfers():
    while sum(thread.name == "tffs" for thread in threading.enumerate()) < 3:
        time.sleep(0.01)
    time.sleep(0.05)


def interrupt():
    wait_for_transfers()
    os.kill(os.getpid(), signal.SIGINT)


def read():
    tffs.filesystem("s3").cat_file(uri)


if ending == "exit":
    threading.Thread(target=read, daemon=True).start()
    wait_for_transfers()
    print("exit")
else:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    try:
        read()
    except KeyboardInterrupt:
        print("interrupt")
