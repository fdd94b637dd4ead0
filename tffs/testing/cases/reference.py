"""The data at the URI, against the local folder that `--reference` names. Nothing else can show what a scheme lacks."""

from tffs.testing.spec import sample
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import UnseenError
from tffs.testing.spec.rules import REFERENCE
from tffs.testing.spec.sandbox import MIB, Sandbox

_MOST_COMPARED, _MOST_BLOCKS = 100, 4


def _reference(fs: Sandbox) -> tuple[dict[str, list[str]], dict[str, int]]:
    if not fs.settings.reference:
        raise UnseenError("no --reference says what the URI should hold")
    return sample.reference(fs.settings.reference)


def _some_files(sizes: dict[str, int], most: int) -> list[str]:
    """Some from all over the tree, the smallest and the largest, and one for each character that a name has."""
    by_letter = {letter: path for path in sizes for letter in path}
    extremes = (choose(sizes, key=sizes.__getitem__) for choose in (min, max))
    return sorted({*sample.spread(list(sizes), most), *sample.spread(list(by_letter.values()), most), *extremes})


@case(REFERENCE, any_data=True)
def every_directory_lists_what_the_reference_does(fs: Sandbox) -> None:
    directories, sizes = _reference(fs)
    # An object store need not keep a directory that has no file below it.
    hollow = directories.keys() - {path[:end] for path in sizes for end, letter in enumerate(path) if letter == "/"}

    def counted(directory: str, names: list[str]) -> list[str]:
        """On a scheme that can be written, the run's own directory is there too."""
        names = [name for name in names if sample.join(directory, name) not in hollow]
        return [name for name in names if directory or not name.startswith("tffs-check-")]

    def check(directory: str) -> None:
        listed, expected = counted(directory, fs.listdir(directory)), counted(directory, directories[directory])
        fs.expect(listed, expected, f"the listing of {directory or '.'!r}")

    fs.each(check, ["", *(directory for directory in directories if directory not in hollow)])


@case(REFERENCE, any_data=True)
def files_have_the_sizes_of_the_reference(fs: Sandbox) -> None:
    _, sizes = _reference(fs)
    paths = _some_files(sizes, fs.settings.listing_size)
    fs.each(lambda path: fs.expect(fs.stat(path).size, sizes[path], f"the length of {path!r}"), paths)


@case(REFERENCE, any_data=True)
def files_have_the_bytes_of_the_reference(fs: Sandbox) -> None:
    _, sizes = _reference(fs)

    def check(path: str) -> None:
        reader, content = fs.open(path, MIB), sample.Content(fs, path, sizes[path], fs.settings.reference)
        for offset in sample.spread(range(0, sizes[path] + 1, MIB), _MOST_BLOCKS):
            reader.expect(offset, MIB, content)
        reader.drop()

    fs.each(check, _some_files(sizes, _MOST_COMPARED))
