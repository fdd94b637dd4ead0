"""`tffs run` and `tffs autoload`: schemes for programs that know nothing of tffs."""

import signal
import sys
import sysconfig

import pytest

from tests.deploy.commands import PROGRAMS, Background, call, empty_environment, site_of, tensorflow_environment, tffs
from tests.support.processes import tensorflow_io_python

WRITE = """
import importlib.util, sys
assert importlib.util.find_spec("tensorflow") and "tffs" not in sys.modules
from tensorflow import io
io.write_file("demo://a/b", "hello")
print(io.read_file("demo://a/b").numpy())
"""


@pytest.mark.every_version
def test_python_below_a_shell_and_another_python_gets_the_schemes(demo):
    parent = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]], check=True)"
    result = tffs("run", "--", "sh", "-c", '"$@"; true', "sh", sys.executable, "-c", parent, WRITE, env=demo)
    assert result.stdout == "b'hello'\n", result.stderr


def test_python_of_an_environment_without_tffs_borrows_it(demo, tmp_path):
    assert tffs("run", "--", tensorflow_environment(tmp_path), "-c", WRITE, env=demo).stdout == "b'hello'\n"


def test_python_that_can_get_no_tffs_says_so_and_goes_on(tmp_path):
    call(tensorflow_io_python(), "-m", "venv", "--without-pip", tmp_path)
    (tmp_path / "tensorflow.py").touch()
    result = tffs("run", "--", tmp_path / "bin/python", "-c", "import tensorflow", cwd=tmp_path)
    assert "gets no schemes" in result.stderr


def test_program_that_registers_for_itself_keeps_its_own_binding():
    result = tffs(
        "run", "--", sys.executable, PROGRAMS / "registers_for_itself.py", env={"S3_ENDPOINT": "http://127.0.0.1:1"}
    )
    assert result.stdout == "['b']\n"


@pytest.mark.every_version
def test_python_that_never_imports_tensorflow_loads_next_to_nothing():
    command = [sys.executable, "-c", "import sys, warnings; print(*sys.modules); print(sys.path)"]
    (modules, path), (plain_modules, plain_path) = (
        result.stdout.splitlines() for result in (tffs("run", "--", *command), call(*command))
    )
    extra = {name.partition(".")[0] for name in set(modules.split()) - set(plain_modules.split())}
    assert extra <= {"sitecustomize", "tffs_autoload", "importlib"}
    assert path == plain_path


def test_users_own_sitecustomize_runs_once_even_below_two_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nMINE = True\nif sys.argv == ['-c']: print('mine')")
    command = [sys.executable, "-c", "import sitecustomize; print(sitecustomize.MINE)"]
    result = tffs("run", "--", sys.executable, "-m", "tffs", "run", *command, env={"PYTHONPATH": str(tmp_path)})
    assert (result.stdout, result.stderr) == ("mine\nTrue\n", "")


def test_error_in_users_own_sitecustomize_is_still_reported(tmp_path):
    python = empty_environment(tmp_path)
    (site_of(python) / "sitecustomize.py").write_text("import absent")
    assert "No module named 'absent'" in tffs("run", "--", python, "-c", "").stderr


def test_arguments_reach_the_command_as_they_are():
    words = ["--", "-h", "a b", "$HOME", "", "*"]
    assert tffs("run", "--", "printf", "%s\n", *words).stdout.split("\n")[:-1] == words


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["sh", "-c", "exit 42"], 42),
        (["sh", "-c", "kill -KILL $$"], -signal.SIGKILL),
        (["sh", "-c", "kill -PIPE $$"], -signal.SIGPIPE),
        (["no-such-program"], 127),
        (["/"], 126),
        ([], 2),
    ],
)
def test_exit_code_is_the_commands(command, code):
    assert "Traceback" not in tffs("run", "--", *command, code=code).stderr


def test_signal_reaches_the_command():
    script = "trap 'exit 7' TERM; echo waiting; while true; do sleep 0.1; done"
    with Background(sys.executable, "-m", "tffs", "run", "--", "sh", "-c", script) as command:
        command.until_it_says("waiting")
        command.process.terminate()
        assert command.process.wait(120) == 7


def test_autoload_serves_a_whole_environment_until_it_is_turned_off(tmp_path):
    python = empty_environment(tmp_path)
    (site_of(python) / "outer.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    tffs("autoload", "on", python=python)
    call(python, "-I", "-c", WRITE.replace("demo", "memory"))
    tffs("autoload", "off", python=python)
    call(python, "-I", "-c", "import sys; assert 'tffs_autoload' not in sys.modules")
