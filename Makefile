# Every target sets up what it needs inside the checkout: .venv, .envs and .tools.

# The interpreter for .venv, as a version or a path. By default uv picks one.
PYTHON ?=
BIN := .venv/bin
OLDEST := scripts/environment 3.10 2.16
# Many tests wait for a deadline or a server, so three workers keep two cores busy. tests/conftest.py sets the order.
WORKERS ?= 3
PARALLEL := -n $(WORKERS) --dist loadfile --no-loadscope-reorder

# The tests start hundreds of interpreters, and each would compile TensorFlow anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint tools mutations stress matrix backends hdfs bench venv

demo: venv  ## Train, checkpoint, resume, export and run TFLite, on an S3 server on loopback
	$(BIN)/python examples/demo.py

quick: venv  ## In about a minute: style, the core's tests, and the compliance suite on memory://
	$(BIN)/ruff check .
	$(BIN)/pytest -q $(PARALLEL) -m 'not slow and not stress' tests/abi tests/core tests/schemes $(ARGS)
	$(BIN)/tffs check memory://

test: venv  ## Run the tests; those that need a missing tool are skipped
	$(BIN)/pytest $(PARALLEL) $(ARGS)

lint: venv  ## Check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tools: ## Install MinIO (needs micromamba), Azurite (needs npm), vsftpd, Redis, and TensorFlow 2.16 with tensorflow-io
	scripts/install-vsftpd
	scripts/install-backends
	scripts/install-redis
	scripts/install-minio
	scripts/install-azurite
	scripts/environment-lowest
	$(OLDEST)

mutations: venv  ## Show that the compliance suite fails each plugin with a planted bug; ARGS=FILE.py tries new ones
	$(BIN)/python -m tests.testing.mutations $(ARGS)

stress: venv  ## Repeat interrupts, exits and faults at random moments
	scripts/install-minio
	scripts/install-azurite
	$(BIN)/pytest -m stress -s $(ARGS)

matrix: venv  ## Run the version-sensitive tests on every supported Python and TensorFlow
	scripts/matrix $(ARGS)

backends: venv  ## Run the compliance suite and save checkpoints on other people's fsspec backends and servers (needs root)
	scripts/install-minio
	scripts/install-vsftpd
	scripts/install-backends
	$(BIN)/pytest -m '' -s tests/plugins/fsspec/test_backends.py $(ARGS)

hdfs: venv  ## Test webhdfs:// on a real NameNode and DataNode (needs Java)
	scripts/install-hdfs
	$(BIN)/pytest -m hdfs $(ARGS)

bench: venv  ## Compare with tensorflow-io, native files and rclone
	scripts/install-minio
	scripts/install-backends
	$(OLDEST)
	$(BIN)/python -m benchmarks $(ARGS)

venv:
	@scripts/uv sync --quiet --locked --inexact $(if $(PYTHON),--python $(PYTHON))
