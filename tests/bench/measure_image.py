#!/usr/bin/env python3
"""measure_image.py [PORT]: the seconds that a server on 127.0.0.1 takes to decode and encode a 1920 x 1080 screenshot.

That is the time to the first token with a new image, less the time with the same image behind another first word.
"""

import base64
import http.client
import json
import statistics
import struct
import sys
import time
import zlib

import numpy as np

WIDTH, HEIGHT = 1920, 1080


def screenshot(seed):
    """A PNG with lines of dark specks on white, which compresses about as text does."""
    pixels = np.full((HEIGHT, 1 + 3 * WIDTH), 255, np.uint8)
    specks = np.random.default_rng(seed).random((HEIGHT, WIDTH)) < 0.2 * (np.arange(HEIGHT)[:, None] % 20 < 12)
    pixels[:, 1:][specks.repeat(3, axis=1)] = 30
    pixels[:, 0] = 0  # each line's filter

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", WIDTH, HEIGHT, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(pixels)) + chunk(b"IEND")


def seconds_to_first_token(port, word, png):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + base64.b64encode(png).decode()}}
    content = [{"type": "text", "text": word}, image]
    body = json.dumps({"messages": [{"role": "user", "content": content}], "max_tokens": 1})
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=900)
    start = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body)
    response = connection.getresponse()
    if json.load(response).get("usage", {}).get("prompt_tokens", 0) < WIDTH * HEIGHT // 32**2:
        sys.exit(f"the image was not read: status {response.status}, {response.getheader('Strata-Warning')}")
    return time.perf_counter() - start


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8080
    pairs = [[seconds_to_first_token(port, word, png) for word in "ab"] for png in map(screenshot, range(3))]
    image_s = statistics.median(new - known for new, known in pairs)
    print(json.dumps({"image_s": round(image_s, 3), "first_token_s": round(statistics.median(p[0] for p in pairs), 3)}))
