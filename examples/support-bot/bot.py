"""A support bot whose chat is the terminal. Type "<customer id>: <message>".

The model never sees a customer's yes: the bot passes it to Holdpoint, signed, in the customer's name.
"""

import base64
import hashlib
import hmac
import json
import os
import sys
import threading
import time
import urllib.error
import urllib.request
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

URL = os.environ["HOLDPOINT_URL"]
busy = set()  # customers whose run has not ended


def sign(key_name, message_id, timestamp, body):
    key = base64.b64decode(os.environ[key_name].strip().removeprefix("whsec_"))
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, hashlib.sha256)
    return "v1," + base64.b64encode(digest).decode()


def post(path, body, headers):
    try:
        return json.load(urllib.request.urlopen(urllib.request.Request(URL + path, body, headers)))
    except urllib.error.HTTPError as refusal:
        return json.load(refusal)


def say(customer, text):
    print(f"to {customer}: {text}", flush=True)


class Events(BaseHTTPRequestHandler):
    def do_POST(self):
        body, sent = self.rfile.read(int(self.headers["Content-Length"])), int(self.headers["webhook-timestamp"])
        wanted = sign("EVENTS_KEY", self.headers["webhook-id"], sent, body)
        genuine = any(hmac.compare_digest(wanted, given) for given in self.headers["webhook-signature"].split())
        genuine = genuine and abs(time.time() - sent) < 300
        if genuine and json.loads(body)["type"] == "request.created":
            say(json.loads(body)["data"]["to"], json.loads(body)["data"]["text"])
        self.send_response(204 if genuine else 401)
        self.end_headers()


def serve(customer, text):
    run = {"message": text, "channel": {"name": "support-chat", "to": customer}}
    headers = {"Authorization": "Bearer " + os.environ["HOLDPOINT_TOKEN"], "Holdpoint-Requester": "customer:" + customer}
    result = post("/api/default/agents/support/runs", json.dumps(run).encode(), headers)
    busy.discard(customer)
    say(customer, result.get("output") or result["error"]["message"])


def pass_on(customer, text):
    body, message_id, now = json.dumps({"sender": customer, "text": text}).encode(), uuid.uuid4().hex, int(time.time())
    signed = {"webhook-id": message_id, "webhook-timestamp": str(now), "webhook-signature": sign("REPLIES_KEY", message_id, now, body)}
    say(customer, post("/channels/support-chat", body, signed)["text"])


host, port = os.environ.get("LISTEN", "127.0.0.1:8080").rsplit(":", 1)
threading.Thread(target=ThreadingHTTPServer((host, int(port)), Events).serve_forever, daemon=True).start()
for line in sys.stdin:
    customer, _, text = (part.strip() for part in line.partition(":"))
    if customer in busy:
        pass_on(customer, text)
    elif text:
        busy.add(customer)
        threading.Thread(target=serve, args=(customer, text), daemon=True).start()
