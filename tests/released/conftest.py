from tests.deploy.conftest import index  # noqa: F401
from tests.plugins.conftest import azurite, ftp_server, sftp_server  # noqa: F401
