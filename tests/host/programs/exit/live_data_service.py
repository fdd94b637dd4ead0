"""Ends while an in-process tf.data service is reading."""

import sys

import tensorflow as tf

from tests.host.job import ROOT
from tests.host.stage import register, write_records

register()
write_records(f"{ROOT}/data", 200, 5000)
service = tf.data.experimental.service
dispatcher = service.DispatchServer()
worker = service.WorkerServer(service.WorkerConfig(dispatcher.target.split("://")[1]))
dataset = tf.data.TFRecordDataset(f"{ROOT}/data", buffer_size=8192).repeat()
iterator = iter(dataset.apply(service.distribute("parallel_epochs", dispatcher.target)))
next(iterator)
sys.exit(3)
