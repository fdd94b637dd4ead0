"""The process in which cases run, so that a hang or a crash ends one case and not the run."""

import os
import resource
import socket

from tffs.errors import cause_of
from tffs.testing.bench import workloads
from tffs.testing.run import connect, second_process
from tffs.testing.run.channel import Channel
from tffs.testing.run.settings import RunSettings, UnusableError
from tffs.testing.run.workspace import Workspace
from tffs.testing.spec import catalog


def main(descriptor: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.set_inheritable(descriptor, False)
    channel = Channel(socket.socket(fileno=descriptor))
    os.register_at_fork(after_in_child=channel.close)  # A child that held it open would hide this process's death.
    _, uri, fields = channel.receive()
    settings = RunSettings(**fields)
    try:
        driver = connect.connect(uri, settings)
    except Exception as error:
        channel.send("unusable", str(error) if isinstance(error, UnusableError) else cause_of(error))
        return
    channel.send("done")
    kind, *arguments = channel.receive()
    if kind == "serve":
        second_process.serve(channel, driver, settings)
    else:
        name, parents = arguments
        _work(channel, Workspace(driver, uri, settings, name, lambda step: channel.send("step", step)), parents)


def _work(channel: Channel, workspace: Workspace, parents: list[str] | None) -> None:
    cases = {case.name: case for case in catalog.all_cases()}
    if parents is None:
        parents = workspace.absent_parents()
        channel.send("parents", parents)
    try:
        while (message := channel.receive())[0] != "remove":
            if message[0] == "create":
                channel.send("done", workspace.create().refusal)
            elif message[0] == "measure":
                channel.send("done", workloads.measure(workspace.for_benchmark(), *message[1:]))
            else:
                channel.send("done", *workspace.run(cases[message[1]]))
    except UnusableError as error:
        channel.send("unusable", str(error))
        return
    except EOFError:
        pass  # The runner was killed, and the directory must still go.
    second_process.dismiss()
    channel.send("done", workspace.remove(parents))
