"""Serves all-MiniLM-L6-v2 as an OpenAI-style embeddings endpoint on loopback.

The argument is the folder with model.onnx and tokenizer.json. It prints its URL, and ends with its input.
"""

import importlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# The length at which the model's publisher cuts its input.
MOST_TOKENS = 256

# Imported by name, so that the type check does not need the benchmark's packages.
folder = Path(sys.argv[1])
tokenizers = importlib.import_module("tokenizers")
definition = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
definition.padding = None
definition.truncation = tokenizers.Truncation(max_length=MOST_TOKENS)
tokenizer = definition.compile()
runtime = importlib.import_module("onnxruntime")
options = runtime.SessionOptions()
# Further threads spin while they wait, which is slower on a busy machine.
options.intra_op_num_threads = 1
model = runtime.InferenceSession(str(folder / "model.onnx"), options)


def embed(text: str) -> list[float]:
    """Returns the mean of the vectors of the tokens, as sentence-transformers does."""
    ids = [int(token) for token in tokenizer.encode(text).ids]
    inputs = {"input_ids": [ids], "attention_mask": [[1] * len(ids)], "token_type_ids": [[0] * len(ids)]}
    return [float(number) for number in model.run(None, inputs)[0][0].mean(axis=0)]


class Handler(BaseHTTPRequestHandler):
    """Answers every POST as /v1/embeddings."""

    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        data = [{"index": index, "embedding": embed(text)} for index, text in enumerate(texts)]
        body = json.dumps({"data": data}).encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
sys.stdin.read()
