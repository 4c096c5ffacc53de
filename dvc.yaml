# Each stage runs stages/<name>.py. Its first dependency is its record, in which `check` stores the stage's settings
# and the fingerprints of its code, raw data and checkpoints. docs/architecture.md has the details.
# `meta.resources` tells `kgvqa run` what a stage needs: `cpu`, one `gpu`, or a GPU for each `training` process.
# A stage without it takes seconds, and is never submitted to a cluster.
vars:
  # Whether `dvc push` uploads what is derived from captions, questions and images, trained models included.
  # As soon as private data is in use, `check` turns it off or restricts it to `private_remote`, waits until that is
  # committed, and never turns it on again.
  - data: &data {push: true}

# For `dvc params diff` and `dvc exp`.
params:
  - params.yaml
  - profiles/${profile}.yaml

stages:
  fingerprint_demo:
    cmd: python -m stages fingerprint_demo
    deps:  # not `always_changed`, for which DVC would rewrite dvc.lock at every run
      - pipeline
      - stages
    outs:
      - artifacts/demo_data.json

  demo_data:
    cmd: python -m stages demo_data
    deps:
      - artifacts/demo_data.json
    outs:
      - data/demo

  check:
    cmd: python -m stages check
    always_changed: true
    deps:  # only for the order: `check` hashes the files in use
      - data/demo/README.md
    outs:
      - artifacts/checks: {<<: *data, persist: true}

  # The knowledge graphs

  read_terminology:
    cmd: python -m stages read_terminology
    meta: {resources: cpu}
    deps:
      - artifacts/checks/read_terminology.json
    outs:
      - artifacts/terminology

  read_captions:
    foreach: ${captions}
    do:
      cmd: python -m stages read_captions ${key}
      meta: {resources: cpu}
      deps:
        - artifacts/checks/read_captions/${key}.json
      outs:
        - artifacts/captions/text/${key}: *data
        - artifacts/captions/pairs/${key}: *data
        - artifacts/captions/images/${key}: *data
        - artifacts/captions/locations/${key}: *data

  link:
    cmd: python -m stages link
    meta: {resources: cpu}
    deps:
      - artifacts/checks/link.json
      - artifacts/terminology
      - artifacts/captions/text
    outs:
      - artifacts/links: *data

  build_graph:
    cmd: python -m stages build_graph
    meta: {resources: cpu}
    deps:
      - artifacts/checks/build_graph.json
      - artifacts/terminology
      - artifacts/links
    outs:
      - artifacts/graph: *data

  embed_graph:
    cmd: python -m stages embed_graph
    meta: {resources: gpu}
    deps:
      - artifacts/checks/embed_graph.json
      - artifacts/graph
    outs:
      - artifacts/transe: *data

  embed_concepts:
    cmd: python -m stages embed_concepts
    meta: {resources: gpu}
    deps:
      - artifacts/checks/embed_concepts.json
      - artifacts/graph
    outs:
      - artifacts/concepts: *data

  organ_graph:
    foreach: ${datasets}
    do:
      cmd: python -m stages organ_graph ${key}
      deps:
        - artifacts/checks/organ_graph/${key}.json
        - artifacts/graph
      outs:
        - artifacts/knowledge/${key}: *data

  triples:
    foreach: ${datasets}
    do:
      cmd: python -m stages triples ${key}
      deps:
        - artifacts/checks/triples/${key}.json
        - artifacts/terminology
        - artifacts/graph
      outs:
        - artifacts/triples/${key}: *data

  # Questions

  read_questions:
    foreach: ${datasets}
    do:
      cmd: python -m stages read_questions ${key}
      deps:
        - artifacts/checks/read_questions/${key}.json
      outs:
        - artifacts/questions/rows/${key}.parquet: *data
        - artifacts/questions/boxes/${key}.parquet: *data
        - artifacts/questions/images/${key}: *data
        - artifacts/questions/locations/${key}: *data

  read_scoring:
    foreach: ${datasets}
    do:
      cmd: python -m stages read_scoring ${key}
      deps:
        - artifacts/checks/read_scoring/${key}.json
        - artifacts/questions/rows/${key}.parquet
      outs:
        - artifacts/questions/scoring/${key}.json: *data

  split:
    foreach: ${datasets}
    do:
      cmd: python -m stages split ${key}
      deps:
        - artifacts/checks/split/${key}.json
        - artifacts/questions/rows/${key}.parquet
        - artifacts/questions/images/${key}
      outs:
        - artifacts/splits/${key}: *data

  audit:
    foreach: ${datasets}
    do:
      cmd: python -m stages audit ${key}
      deps:
        - artifacts/checks/audit/${key}.json
        - artifacts/splits
        - artifacts/questions/images
        - artifacts/captions/images
        - artifacts/questions/scoring/${key}.json  # so that `dvc repro audit` is all that `kgvqa score` needs
      outs:
        - artifacts/audits/${key}: *data

  encode_images:
    foreach: ${datasets}
    do:
      cmd: python -m stages encode_images ${key}
      meta: {resources: gpu}
      deps:
        - artifacts/checks/encode_images/${key}.json
        - artifacts/questions/images/${key}
      outs:
        - artifacts/questions/encoded/${key}: *data

  encode_model_images:
    matrix:
      model: ${models}
      dataset: ${datasets}
    cmd: python -m stages encode_model_images ${item.model} ${item.dataset}
    meta: {resources: gpu}
    deps:
      - artifacts/checks/encode_model_images/${item.model}-${item.dataset}.json
      - artifacts/questions/images/${item.dataset}
    outs:
      - artifacts/questions/model_features/${item.model}-${item.dataset}: *data

  retrieve_facts:
    foreach: ${datasets}
    do:
      cmd: python -m stages retrieve_facts ${key}
      meta: {resources: gpu}
      deps:
        - artifacts/checks/retrieve_facts/${key}.json
        - artifacts/splits/${key}/rows.parquet
        - artifacts/triples/${key}
        - artifacts/questions/boxes/${key}.parquet
        - artifacts/questions/images/${key}
        - artifacts/questions/encoded/${key}
      outs:
        - artifacts/facts/${key}: *data

  # Stage one: pretraining

  find_overlap:
    cmd: python -m stages find_overlap
    meta: {resources: cpu}
    deps:
      - artifacts/checks/find_overlap.json
      - artifacts/captions/images
      - artifacts/questions/images
    outs:
      - artifacts/overlap.json: *data

  encode_caption_images:
    foreach: ${captions}
    do:
      cmd: python -m stages encode_caption_images ${key}
      meta: {resources: gpu}
      deps:
        - artifacts/checks/encode_caption_images/${key}.json
        - artifacts/captions/images/${key}
      outs:
        - artifacts/captions/encoded/${key}: *data

  pretrain:
    cmd: python -m stages pretrain
    meta: {resources: training}
    deps:
      - artifacts/checks/pretrain.json
      - artifacts/graph
      - artifacts/links
      - artifacts/transe
      - artifacts/concepts
      - artifacts/captions/pairs
      - artifacts/captions/images
      - artifacts/captions/encoded
      - artifacts/overlap.json
    outs:
      - artifacts/stage_one: *data
    plots:
      - artifacts/curves/pretrain: *data

  # Stage two: one run for each model, dataset and seed. A cross-validated run loops over its folds.

  fingerprint_inputs:
    matrix:
      model: ${models}
      dataset: ${datasets}
    cmd: python -m stages fingerprint_inputs ${item.model} ${item.dataset}
    deps:
      - artifacts/checks/fingerprint_inputs/${item.model}-${item.dataset}.json
      - artifacts/stage_one
      - artifacts/knowledge/${item.dataset}
      - artifacts/facts/${item.dataset}
      - artifacts/splits/${item.dataset}/rows.parquet
      - artifacts/questions/images/${item.dataset}
      - artifacts/questions/encoded/${item.dataset}
      - artifacts/questions/model_features/${item.model}-${item.dataset}
    outs:
      - artifacts/input_digests/${item.model}-${item.dataset}.json: *data

  finetune:
    matrix: &runs
      model: ${models}
      dataset: ${datasets}
      seed: ${seeds}
    cmd: python -m stages finetune ${item.model} ${item.dataset} ${item.seed}
    meta: {resources: training}
    deps:
      - artifacts/checks/finetune/${item.model}-${item.dataset}-${item.seed}.json
      - artifacts/input_digests/${item.model}-${item.dataset}.json
    outs:
      - artifacts/networks/${item.model}-${item.dataset}-${item.seed}: *data
    plots:
      - artifacts/curves/${item.model}-${item.dataset}-${item.seed}: *data

  fit_graph_answers:
    matrix: *runs
    cmd: python -m stages fit_graph_answers ${item.model} ${item.dataset} ${item.seed}
    meta: {resources: gpu}
    deps:
      - artifacts/checks/fit_graph_answers/${item.model}-${item.dataset}-${item.seed}.json
      - artifacts/input_digests/${item.model}-${item.dataset}.json
      - artifacts/networks/${item.model}-${item.dataset}-${item.seed}
      - artifacts/triples/${item.dataset}
      - artifacts/questions/boxes/${item.dataset}.parquet
    outs:
      - artifacts/graph_answers/${item.model}-${item.dataset}-${item.seed}: *data

  postprocess:
    matrix: *runs
    cmd: python -m stages postprocess ${item.model} ${item.dataset} ${item.seed}
    meta: {resources: gpu}
    deps:
      - artifacts/checks/postprocess/${item.model}-${item.dataset}-${item.seed}.json
      - artifacts/input_digests/${item.model}-${item.dataset}.json
      - artifacts/networks/${item.model}-${item.dataset}-${item.seed}
      - artifacts/graph_answers/${item.model}-${item.dataset}-${item.seed}
      - artifacts/triples/${item.dataset}
    outs:
      - artifacts/runs/${item.model}-${item.dataset}-${item.seed}: *data

  predict:
    matrix: *runs
    cmd: python -m stages predict ${item.model} ${item.dataset} ${item.seed}
    meta: {resources: gpu}
    deps:
      - artifacts/checks/predict/${item.model}-${item.dataset}-${item.seed}.json
      - artifacts/runs/${item.model}-${item.dataset}-${item.seed}
      - artifacts/splits/${item.dataset}/rows.parquet
      - artifacts/questions/images/${item.dataset}
      - artifacts/questions/encoded/${item.dataset}
      - artifacts/questions/model_features/${item.model}-${item.dataset}
    outs:
      - artifacts/predictions/${item.model}-${item.dataset}-${item.seed}: *data

  evaluate:
    matrix: *runs
    cmd: python -m stages evaluate ${item.model} ${item.dataset} ${item.seed}
    deps:
      - artifacts/checks/evaluate/${item.model}-${item.dataset}-${item.seed}.json
      - artifacts/predictions/${item.model}-${item.dataset}-${item.seed}
      - artifacts/splits/${item.dataset}/rows.parquet
      - artifacts/audits/${item.dataset}
      - artifacts/questions/scoring/${item.dataset}.json
    outs:
      - artifacts/scores/${item.model}-${item.dataset}-${item.seed}: *data

  card:
    matrix: *runs
    cmd: python -m stages card ${item.model} ${item.dataset} ${item.seed}
    deps:
      - artifacts/checks/card/${item.model}-${item.dataset}-${item.seed}.json
      - artifacts/runs/${item.model}-${item.dataset}-${item.seed}
      - artifacts/scores/${item.model}-${item.dataset}-${item.seed}
      - artifacts/audits/${item.dataset}
    outs:
      - artifacts/models/${item.model}-${item.dataset}-${item.seed}: *data

  # All the runs together

  predict_transfer:
    cmd: python -m stages predict_transfer
    meta: {resources: gpu}
    deps:
      - artifacts/checks/predict_transfer.json
      - artifacts/predictions
      - artifacts/splits
      - artifacts/questions/images
      - artifacts/questions/encoded
      - artifacts/questions/model_features
    outs:
      - artifacts/transfer_predictions: *data

  evaluate_transfer:
    cmd: python -m stages evaluate_transfer
    deps:
      - artifacts/checks/evaluate_transfer.json
      - artifacts/transfer_predictions
      - artifacts/splits
      - artifacts/audits
      - artifacts/questions/scoring
    outs:
      - artifacts/transfer: *data

  evaluate_external:
    cmd: python -m stages evaluate_external
    deps:
      - artifacts/checks/evaluate_external.json
      - artifacts/splits
      - artifacts/audits
      - artifacts/questions/scoring
    outs:
      - artifacts/external: *data

  summarize_validation:
    cmd: python -m stages summarize_validation
    deps:
      - artifacts/checks/summarize_validation.json
      - artifacts/scores
    metrics:
      - artifacts/validation.json
      - artifacts/metrics

  gallery:
    cmd: python -m stages gallery
    meta: {resources: gpu}
    deps:
      - artifacts/checks/gallery.json
      - artifacts/predictions
      - artifacts/transfer_predictions
      - artifacts/questions/images
    outs:
      - artifacts/gallery: *data

  report:
    cmd: python -m stages report
    deps:
      - artifacts/checks/report.json
      - artifacts/graph
      - artifacts/transe
      - artifacts/curves
      - artifacts/networks
      - artifacts/gallery
      - artifacts/scores
      - artifacts/transfer
      - artifacts/external
      - artifacts/audits
    outs:
      - reports: *data
