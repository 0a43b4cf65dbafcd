"""The console's files. They hold no data, so they need no key: the page asks the admin API for everything."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import JSONResponse

from regleta.runtime.registry import Registry

_FOLDER = Path(__file__).with_name("console")
# Not from `mimetypes`, which on Windows may call a script plain text.
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    # A result's images and sounds arrive inside it.
    "img-src 'self' data:",
    "media-src data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # After an upgrade, a browser must not mix old modules with new ones.
    "Cache-Control": "no-cache",
}


def console_router(registry: Registry) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    files = {
        path.relative_to(_FOLDER).as_posix(): (path.read_bytes(), media_type)
        for suffix, media_type in _MEDIA_TYPES.items()
        for path in _FOLDER.rglob(f"*{suffix}")
    }

    @router.get("/admin/console/sign-in.json")
    async def ways_to_sign_in() -> Response:
        settings = registry.settings
        return JSONResponse({"provider": bool(settings.signs_in and settings.oidc)}, headers=_HEADERS)

    @router.api_route("/admin/console/{name:path}", methods=["GET", "HEAD"])
    async def file(name: str) -> Response:
        if name not in files:
            raise HTTPException(404, "The console has no such file. It starts at /admin.")
        content, media_type = files[name]
        return Response(content, headers=_HEADERS, media_type=media_type)

    @router.api_route("/admin", methods=["GET", "HEAD"])
    @router.api_route("/admin/", methods=["GET", "HEAD"])
    async def page() -> Response:
        return await file("index.html")

    return router
