name: quickstart
description: Embed docstrings of Python's standard library with MiniLM, on two local workers.
model:
  uri: hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
  task: text-embedding
  max_length: 256
data:
  uri: ../data/docstrings.parquet # written by `make data`
  columns: [text]
  id: name
compute:
  size: 2
energy: # what to assume of this machine; put in your own
  region: us-central1
  usd_per_hour: 0.10
