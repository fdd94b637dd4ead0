"""Ends with text, record, compressed and summary files still open."""

import tensorflow as tf

from tests.host.job import ROOT, SEED, GFile, chance, end_as_the_seed_says, gfile
from tests.host.records import record
from tests.host.stage import register, tell

register()
text, count = GFile(f"{ROOT}/text", "w"), chance.randrange(1, 2000)
plain, zipped = tf.io.TFRecordWriter(f"{ROOT}/plain"), tf.io.TFRecordWriter(f"{ROOT}/zipped", "GZIP")
for index in range(count):
    text.write("x")
    plain.write(record(index))
    zipped.write(record(index))
large = GFile(f"{ROOT}/large", "wb")
large.write(record(0, 9 << 20 if SEED % 4 == 0 else 10))
summaries = tf.summary.create_file_writer(f"{ROOT}/logs", max_queue=100)
with summaries.as_default():
    for step in range(7):
        tf.summary.write("loss", 1.0, step=step)
reader = GFile(gfile.glob(f"{ROOT}/logs/*")[0], "rb")
reader.read(1)
tell(count=count, events=reader.name.removeprefix(f"{ROOT}/"))
end_as_the_seed_says()
