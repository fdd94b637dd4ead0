"""Closes files that the store refuses, while an interrupt is being handled."""

import signal
import sys

import tensorflow as tf

from tests.host.job import ROOT, GFile
from tests.host.stage import Hooked, finish, register


def refuse(method, path):
    if method == "write":
        raise PermissionError("refused")


register(Hooked(refuse))
signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))


def outcome(function, *arguments):
    try:
        function(*arguments)
    except BaseException as error:
        return type(error).__name__


def in_with(file, number):
    with file:
        file.write(b"text")
        signal.raise_signal(number)


def in_finally(file):
    try:
        file.write(b"text")
        signal.raise_signal(signal.SIGINT)
    finally:
        file.close()


def save_in_handler():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        with GFile(f"{ROOT}/save", "wb") as file:
            file.write(b"text")


finish(
    outcomes=[
        outcome(in_with, GFile(f"{ROOT}/a", "wb"), signal.SIGINT),
        outcome(in_with, tf.io.TFRecordWriter(f"{ROOT}/b"), signal.SIGINT),
        outcome(in_with, GFile(f"{ROOT}/c", "wb"), signal.SIGTERM),
        outcome(in_finally, GFile(f"{ROOT}/d", "wb")),
        outcome(save_in_handler),
    ]
)
