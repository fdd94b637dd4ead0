"""The code and the links in the README and the docs."""

import re
import subprocess
import sys

import pytest

import tffs
import tffs.abi
from tests.support.documents import python_blocks
from tests.support.processes import CHECKOUT, run_python

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/api.md", "docs/writing-a-plugin.md", "docs/keras.md", "docs/files.md"]
)
def test_code_runs(page, moto):
    blocks = python_blocks(page)
    assert blocks
    moto.client.create_bucket(Bucket="my-bucket")
    run_python("\n".join(blocks), env=moto.env)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, CHECKOUT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "code", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_reference_names_the_whole_public_api():
    reference = (CHECKOUT / "docs/api.md").read_text()
    names = [f"{module.__name__}.{name}" for module in (tffs, tffs.abi) for name in module.__all__]
    for kind in (tffs.Filesystem, tffs.ObjectStore, tffs.Reader, tffs.Writer, tffs.Upload):
        names += [name for name in dir(kind) if not name.startswith("_")]
    assert [name for name in names if f"`{name}" not in reference] == []


@pytest.mark.parametrize(("name", "limit"), [("poems", 16), ("sqlite_store", 59)])
def test_example_plugin_stays_short(name, limit):
    lines = (CHECKOUT / f"examples/{name}.py").read_text().splitlines()
    assert len([line for line in lines if line.strip()]) <= limit


def test_demo_trains_resumes_and_reloads():
    result = subprocess.run([sys.executable, CHECKOUT / "examples/demo.py"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Resumed from s3://demo/checkpoints/ckpt-2" in result.stdout
    centre, corner = map(float, re.search(r"centre ([\d.]+), corner ([\d.]+)", result.stdout).groups())
    assert centre > 0.5 > corner
    assert f"TFLite ran s3://demo/circle.tflite: centre {centre:.2f}, corner {corner:.2f}" in result.stdout
    assert result.stdout.endswith("a frog jumps in\n")
