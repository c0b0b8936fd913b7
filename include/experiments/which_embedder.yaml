name: which_embedder
description: Which model and precision match a summary to its documentation for the least energy?
model:
  task: text-similarity
compare:
  minilm-6: {model.uri: hf://sentence-transformers/all-MiniLM-L6-v2}
  minilm-12: {model.uri: hf://sentence-transformers/all-MiniLM-L12-v2}
  e5-small: {model.uri: hf://intfloat/e5-small-v2, model.prompt: ["query: ", "passage: "]}
sweep:
  inference.precision: [fp32, int8]
data:
  uri: ../data/pairs.parquet # written by `make data`
  columns: [summary, details]
  keep: [module]
  limit: 1500
evaluate:
  label: belongs
  metric: roc_auc
energy: # what to assume of this machine; put in your own
  region: us-central1
  usd_per_hour: 0.10
