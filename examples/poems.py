"""A read-only scheme: `poems://` serves the texts in a dictionary."""

import tffs

TEXTS = {"haiku/pond.txt": b"an old pond\na frog jumps in\n", "haiku/empty.txt": b"", "title.txt": b"Poems\n"}


class Poems(tffs.ObjectStore):
    def stat(self, key):
        if key not in TEXTS:
            raise FileNotFoundError(key)
        return tffs.Stat(size=len(TEXTS[key]))

    def read(self, key, offset, size):
        return TEXTS[key][offset : offset + size]

    def scan(self, prefix):
        return [(key, self.stat(key)) for key in TEXTS if key.startswith(prefix)]


tffs.register("poems", Poems)
