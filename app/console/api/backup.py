"""A backup of the running service."""

from fastapi import Response
from fastapi.responses import StreamingResponse

from samehand.console.context import outage
from samehand.console.routing import Context, Routes
from samehand.operations import archive

routes = Routes()


@routes.route("POST", "/api/backup", "operator")
async def take_backup(ctx: Context) -> Response:
    """The file that `samehand restore` reads. It holds every post that the models learn from."""
    await ctx.record(ctx.action("backup"))
    with outage():
        backup = await archive.take(ctx.app.backend, ctx.app.settings)
    return StreamingResponse(archive.pack(backup), media_type="application/gzip")
