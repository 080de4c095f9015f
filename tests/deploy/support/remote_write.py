"""Prometheus's remote-write request: the quickest way to give it a million series with a past."""

import struct
import urllib.request
from collections.abc import Iterable, Mapping

import snappy


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _field(number: int, body: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(body)) + body


def encode_series(labels: Mapping[str, str], samples: Iterable[tuple[int, float]]) -> bytes:
    """One TimeSeries of prompb/remote.proto; a request is any number of them. Times are in seconds."""
    parts = [_field(1, _field(1, k.encode()) + _field(2, v.encode())) for k, v in sorted(labels.items())]
    parts += [_field(2, struct.pack("<BdB", 0x09, value, 0x10) + _varint(at * 1000)) for at, value in samples]
    return _field(1, b"".join(parts))


def send(address: str, request: bytes) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}
    post = urllib.request.Request(f"http://{address}/api/v1/write", snappy.compress(request), headers)
    direct.open(post, timeout=300).close()
