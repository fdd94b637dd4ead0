"""Rebinds and unregisters the scheme while a reader and a writer are open."""

import tensorflow as tf

import tffs
from tests.host.job import ROOT, GFile, chance, gfile
from tests.host.records import record
from tests.host.stage import finish, register, write_records

register()
write_records(f"{ROOT}/data", 600, 5000)
iterator = iter(tf.data.TFRecordDataset(f"{ROOT}/data", buffer_size=8192).prefetch(2))
writer, scheme = GFile(f"{ROOT}/copy", "wb"), ROOT.split(":")[0]
for index, data in enumerate(iterator):
    assert data.numpy() == record(index, 5000)
    writer.write(b"x")
    if chance.random() < 0.02:
        tffs.register(scheme, "memory")
        assert not gfile.exists(f"{ROOT}/data")
        if chance.random() < 0.5:
            tffs.unregister(scheme)
writer.close()
finish()
