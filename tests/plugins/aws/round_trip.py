"""Write, list and read on s3://, and read the same object by its https:// URL, without TensorFlow."""

import random
import sys

import tffs

bucket, url = sys.argv[1:]
data = random.Random(0).randbytes(9 << 20)
s3 = tffs.filesystem("s3")
s3.pipe_file(f"s3://{bucket}/a", data)
assert s3.cat_file(f"s3://{bucket}/a") == data
assert s3.ls(f"s3://{bucket}", detail=False) == [f"{bucket}/a"]
assert bucket in s3.ls("s3://", detail=False)
assert tffs.filesystem("https").cat_file(url) == data
