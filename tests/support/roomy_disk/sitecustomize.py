"""Makes every disk look as large as its free space. With this folder on PYTHONPATH, Python runs it as it starts.

By default the cache leaves a fifth of a disk free, so on a fuller one it stores nothing. A test of the cache must not
depend on how full the developer's disk is. The `roomy_disk` fixture puts this module to work.
"""

import os

_real_statvfs = os.statvfs


def statvfs(path):
    disk = _real_statvfs(path)
    blocks, inodes = [disk.f_bavail] * 3, [disk.f_favail] * 3
    return os.statvfs_result((disk.f_bsize, disk.f_frsize, *blocks, *inodes, disk.f_flag, disk.f_namemax))


if __name__ == "sitecustomize":
    os.statvfs = statvfs
