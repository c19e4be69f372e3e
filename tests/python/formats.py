"""Holds what Reeve reads and writes against each format's own library: formats.py FORMAT INPUT.json"""

import asyncio
import base64
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def metrics(text: str) -> dict[str, float]:
    """Each sample, by its name and labels."""
    from prometheus_client.parser import text_string_to_metric_families

    samples = {}
    for family in text_string_to_metric_families(text):
        assert family.type != "unknown" and family.documentation, family
        for sample in family.samples:
            labels = [f"{key}={value}" for key, value in sorted(sample.labels.items())]
            samples[" ".join([sample.name, *labels])] = sample.value
    return samples


def otlp(bodies: list[str]) -> list[dict[str, Any]]:
    """Each span. An unknown field or a wrong type fails."""
    from google.protobuf.json_format import ParseDict  # type: ignore[import-untyped]
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    def with_base64_ids(members: dict[str, Any]) -> dict[str, Any]:
        # Ids in hex are OTLP's one departure from protobuf's JSON.
        for key in {"traceId", "spanId", "parentSpanId"} & members.keys():
            members[key] = base64.b64encode(bytes.fromhex(members[key])).decode()
        return members

    spans = []
    for body in bodies:
        request = ParseDict(json.loads(body, object_hook=with_base64_ids), ExportTraceServiceRequest())
        [batch] = request.resource_spans
        for span in batch.scope_spans[0].spans:
            assert (len(span.trace_id), len(span.span_id), span.kind) == (16, 8, span.SPAN_KIND_SERVER), span
            assert 1e18 < span.start_time_unix_nano < span.end_time_unix_nano, span
            pairs = [*batch.resource.attributes, *span.attributes]
            spans.append(
                {
                    "name": span.name,
                    "trace": span.trace_id.hex(),
                    "id": span.span_id.hex(),
                    "parent": span.parent_span_id.hex(),
                    "is_error": span.status.code == span.status.STATUS_CODE_ERROR,
                    "attributes": {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in pairs},
                }
            )
    return spans


def ocsf(events: list[dict[str, Any]]) -> int:
    """How many fit their class, with each caption as the schema has it."""
    from jsonschema import Draft202012Validator  # type: ignore[import-untyped]
    from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema  # type: ignore[import-untyped]

    export = get_ocsf_schema(version=events[0]["metadata"]["version"])
    schemas = OcsfJsonSchemaEmbedded(export)
    validators = {}
    for event in events:
        name = schemas.lookup_class_name_from_uid(event["class_uid"])
        if name not in validators:
            validators[name] = Draft202012Validator(
                schemas.get_class_schema(name, event["metadata"]["profiles"])
            )
        validators[name].validate(event)
        for key, attribute in export["classes"][name]["attributes"].items():
            if "enum" in attribute and key in event and event[key] != 99:
                assert event[attribute["sibling"]] == attribute["enum"][str(event[key])]["caption"], (
                    key,
                    event,
                )
    return len(events)


def webhook(given: tuple[str, list[tuple[str, list[tuple[str, str]]]]]) -> list[Any]:
    """Each body, if its signature is good."""
    from standardwebhooks import Webhook

    secret, requests = given
    return [Webhook(secret).verify(body, dict(headers)) for body, headers in requests]


def jwts(claims: dict[str, Any]) -> dict[str, Any]:
    """A token in each algorithm, and their keys."""
    import jwt
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

    key = rsa.generate_private_key(65537, 2048)
    keys: dict[str, Any] = {f"{kind}{bits}": key for kind in ("RS", "PS") for bits in (256, 384, 512)}
    keys["ES256"] = ec.generate_private_key(ec.SECP256R1())
    keys["ES384"] = ec.generate_private_key(ec.SECP384R1())
    keys["EdDSA"] = ed25519.Ed25519PrivateKey.generate()
    return {
        "tokens": {name: jwt.encode(claims, key, name, {"kid": name}) for name, key in keys.items()},
        "keys": [
            jwt.get_algorithm_by_name(name).to_jwk(key.public_key(), as_dict=True) | {"kid": name}
            for name, key in keys.items()
        ],
    }


def login(given: tuple[str, str]) -> str:
    """What `echo` says to the MCP SDK, which starts with no token and follows Reeve's challenge."""
    import httpx2
    from mcp import Client
    from mcp.client.auth.extensions.client_credentials import ClientCredentialsOAuthProvider
    from mcp.client.streamable_http import streamable_http_client
    from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
    from mcp.types import TextContent

    class Forgetful:
        async def get_tokens(self) -> OAuthToken | None:
            return None

        async def set_tokens(self, tokens: OAuthToken) -> None: ...

        async def get_client_info(self) -> OAuthClientInformationFull | None:
            return None

        async def set_client_info(self, client_info: OAuthClientInformationFull) -> None: ...

    async def call(url: str, issuer: str) -> str:
        auth = ClientCredentialsOAuthProvider(url, Forgetful(), "robot", "secret", issuer=issuer)
        async with (
            httpx2.AsyncClient(auth=auth, timeout=60) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            [said] = (await client.call_tool("echo", {"text": "hi"})).content
            assert isinstance(said, TextContent)
            return said.text

    return asyncio.run(call(*given))


# Each imports only its own library, since together they take seconds to load.
FORMATS: list[Callable[[Any], object]] = [metrics, otlp, ocsf, webhook, jwts, login]

if __name__ == "__main__":
    [check] = [it for it in FORMATS if it.__name__ == sys.argv[1]]
    print(json.dumps(check(json.loads(Path(sys.argv[2]).read_text()))))
