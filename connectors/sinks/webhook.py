"""A webhook, signed as the Standard Webhooks specification lays down."""

import base64
import hmac
import time

from typing_extensions import override
from yarl import URL

from samehand.connectors.sinks.base import Format, Message
from samehand.connectors.sinks.formats import encode
from samehand.connectors.sinks.posting import HttpSink
from samehand.connectors.sources.base import Secret


class Webhook(HttpSink):
    """Posts each message with an HMAC signature."""

    def __init__(self, url: URL, authorization: Secret, key: bytes, format_: Format) -> None:
        super().__init__(url, authorization)
        self._key, self._format = key, format_

    @override
    async def send(self, message: Message) -> None:
        body, seconds = encode(message, self._format), str(int(time.time()))
        signature = hmac.digest(self._key, f"{message.id}.{seconds}.".encode() + body, "sha256")
        headers = {
            "webhook-id": message.id,
            "webhook-timestamp": seconds,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        await self._post(body, headers)
