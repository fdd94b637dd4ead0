"""What the tests share: an isolated environment, subprocesses and servers on loopback."""
