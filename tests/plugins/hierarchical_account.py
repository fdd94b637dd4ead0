"""A model of an Azure account with a hierarchical namespace, which Azurite lacks. It is a fault for a `FaultProxy`.

A write creates its parents as folder blobs, a directory that is not empty cannot be deleted, and no blob's name ends in
a slash.
"""

import threading

from tests.support.fault_proxy import Reply

FOLDER = {"hdi_isfolder": "true"}


def hierarchical_account(container, says_so):
    """Unless `says_so`, the credentials may not ask what kind of account it is."""
    lock = threading.Lock()

    def refusal(status, name):
        return Reply(status, {"x-ms-error-code": name})

    def respond(exchange):
        request = exchange.seen
        name = request.path.partition(f"/{container.container_name}/")[2]
        if request.query.get("restype") == "account":
            return Reply(200, {"x-ms-is-hns-enabled": "true"}) if says_so else refusal(403, "AuthorizationFailure")
        if name.endswith("/"):
            return refusal(400, "InvalidUri")
        if request.method not in ("PUT", "DELETE"):
            return exchange.forward()
        with lock:
            existing = set(container.list_blob_names())
            if request.method == "PUT":
                for parent in {name[:index] for index, character in enumerate(name) if character == "/"} - existing:
                    container.upload_blob(parent, b"", metadata=FOLDER)
            elif any(other.startswith(f"{name}/") for other in existing):
                return refusal(409, "DirectoryIsNotEmpty")
            return exchange.forward()

    return lambda exchange: exchange.answer(respond(exchange))
