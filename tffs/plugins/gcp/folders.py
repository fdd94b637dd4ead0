"""The real folders of a bucket with a hierarchical namespace, which outlive their objects and count as markers."""

import tffs
from tffs.plugins.gcp.errors import RefusalError
from tffs.plugins.gcp.objects import Object
from tffs.plugins.gcp.service import Service, escaped


class Folders:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._is_hierarchical: dict[str, bool] = {}

    async def exist_around(self, place: Object) -> bool:
        """Whether the bucket has real folders. Asking takes only the right to list `place`."""
        if place.bucket not in self._is_hierarchical:
            try:
                layout = await self._service.json("GET", f"{place.bucket_path}/storageLayout", {"prefix": place.name})
            except RefusalError as error:
                if error.status not in (400, 403, 404, 405, 501):
                    raise
                if error.status == 403:  # Another prefix may be allowed.
                    return False
                layout = {}  # An emulator lacks this request.
            self._is_hierarchical[place.bucket] = bool(layout.get("hierarchicalNamespace", {}).get("enabled"))
        return self._is_hierarchical[place.bucket]

    async def list_page(self, start: Object, token: str | None, limit: int) -> tffs.Page:
        """The folders at any depth whose names begin with that of `start`."""
        parent = start.name[: start.name.rfind("/") + 1]  # The service takes only whole names as a prefix.
        query = {"prefix": parent, "pageToken": token, "pageSize": limit}
        page = await self._service.json("GET", f"{start.bucket_path}/folders", query)
        names = [folder["name"] for folder in page.get("items", ()) if folder["name"].startswith(start.name)]
        entries = [(f"{start.bucket}/{name}", tffs.Stat()) for name in names]
        return tffs.Page(entries=entries, token=page.get("nextPageToken"))

    async def delete(self, folder: Object) -> None:
        try:
            await self._service.json("DELETE", f"{folder.bucket_path}/folders/{escaped(folder.name)}")
        except RefusalError as error:
            if error.status == 409:
                raise tffs.StatusError(tffs.Code.FAILED_PRECONDITION, "the directory is not empty") from error
            if error.status != 404:
                raise
