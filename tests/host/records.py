"""Numbered records whose every byte is known, and reading them back without TensorFlow."""

import struct


def record(index, size=100):
    return (b"%09d." % index * (size // 10 + 1))[:size]


def split(content):
    """The records of a TFRecord file, which must end where one does."""
    found, offset = [], 0
    while offset < len(content):
        assert offset + 12 <= len(content), f"record {len(found)} is torn in its header"
        (size,) = struct.unpack_from("<Q", content, offset)
        assert offset + 16 + size <= len(content), f"record {len(found)} is torn"
        found.append(content[offset + 12 : offset + 12 + size])
        offset += 16 + size
    return found


def count_whole(content, size=100):
    """How many records there are, having checked that they are 0, 1, 2 and so on."""
    found = split(content)
    wrong = [index for index, data in enumerate(found) if data != record(index, size)]
    assert not wrong, f"record {wrong[0]} is wrong"
    return len(found)
