"""The tf.data service on any scheme: one dispatcher, any number of workers, and a trainer that reads through them.

    python data_service.py dispatcher 5050
    python data_service.py worker localhost:5050 localhost:5051
    python data_service.py worker localhost:5050 localhost:5052
    python data_service.py read localhost:5050 's3://bucket/data/*.tfrecord'

The workers open the files, so each needs the plugin and the credentials.
"""

import sys

import tensorflow as tf

import tffs.auto  # noqa: F401

service = tf.data.experimental.service


def dispatcher(port):
    service.DispatchServer(service.DispatcherConfig(port=int(port))).join()


def worker(dispatcher_address, own_address):
    port = int(own_address.rpartition(":")[2])
    server = service.WorkerServer(service.WorkerConfig(dispatcher_address, own_address, port))
    print("Ready", flush=True)
    server.join()


def read(dispatcher_address, pattern):
    files = tf.data.Dataset.from_tensor_slices(tf.io.gfile.glob(pattern))
    # Without `buffer_size`, TensorFlow takes 127 MiB for each open file on s3://.
    records = files.interleave(lambda file: tf.data.TFRecordDataset(file, buffer_size=8 << 20), cycle_length=1)
    # With dynamic sharding, the dispatcher gives each file to one worker.
    for record in records.apply(service.distribute(service.ShardingPolicy.DYNAMIC, dispatcher_address)):
        print(record.numpy())


if __name__ == "__main__":
    roles = {"dispatcher": dispatcher, "worker": worker, "read": read}
    if len(sys.argv) < 2 or sys.argv[1] not in roles:
        sys.exit(__doc__)
    roles[sys.argv[1]](*sys.argv[2:])
