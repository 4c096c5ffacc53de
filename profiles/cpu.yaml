# Real data on a laptop: a frozen image encoder whose features are cached, and the lower layers of small
# language models. The additions in docs/papers.md are on, except `lookup` and the reranker (`opinions`).
link: {}
embed_graph: {dimension: 128}
embed_concepts: {checkpoint: sentence-transformers/all-MiniLM-L6-v2}
vision: {checkpoint: facebook/dinov2-small, size: 224, grid: 8, taps: [8]}
encode_images: {views: 3}

pretrain:
  model:
    adapter: {width: 192, layers: 2, heads: 6, tokens: 12, dropout: 0}
    language_model: {checkpoint: distilbert/distilgpt2, layers: 2, mlp: 768, dropout: 0}
    caption_tokens: 32
    caption_concepts: 8
    caption_vocabulary: true
    standardise: true
  training:
    epochs: 2
    batch_size: 16
    learning_rate: 6.0e-4
    parts:
      language_model: {tune: blocks, rate: 0.5}

mmcap:
  model:
    answer_tokens: 32
    short_prompt: true
    answer_vocabulary: true
    gate: {checkpoint: sentence-transformers/all-MiniLM-L6-v2}
    word_dropout: 0.3
    graph_answers: true
    label_smoothing: 0.1
  training:
    epochs: 10
    validations: 2
    keep: last
    batch_size: 32
    together: 4
    learning_rate: 6.0e-4
    weight_decay: 0.1
    rewordings: true
    by_format:
      vqa_rad: {refit: true}
    parts:
      gate: {rate: 0.5}
      text_encoder: {tune: frozen}
      language_model: {tune: blocks, rate: 0.5}

kg_cmi:
  model:
    width: 192
    layers: 2
    heads: 6
    dropout: 0.1
    queries: 16
    mamba: {blocks: 1, d_state: 8, expand: 1}
    contrastive_width: 128
    text_encoder: {checkpoint: sentence-transformers/all-MiniLM-L6-v2}
    answer_decoder: {checkpoint: google-t5/t5-small, layers: 1, dropout: 0}
    loss: cross_entropy
    label_smoothing: 0.1
    blind_contrast: true
    node_residual: true
    graph_answers: true
    answer_vocabulary: true
    standardise: true
  training:
    epochs: 12
    validations: 3
    keep: last
    batch_size: 32
    together: 4
    learning_rate: 1.0e-3
    weight_decay: 0.1
    rewordings: true
    by_format:
      vqa_rad: {refit: true}
    parts:
      adapter: {rate: 0.3}
      text_encoder: {tune: frozen}
      answer_decoder: {tune: frozen}

baseline:
  model:
    width: 128
    layers: 2
    heads: 4
    dropout: 0.1
    text_encoder: {checkpoint: sentence-transformers/all-MiniLM-L6-v2}
    label_smoothing: 0.1
  training:
    epochs: 12
    validations: 3
    keep: last
    batch_size: 32
    together: 4
    learning_rate: 1.0e-3
    weight_decay: 0.1
    by_format:
      vqa_rad: {refit: true}

vlm:
  model: {checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct, size: 256}
  training:
    epochs: 3
    validations: 1
    keep: last
    batch_size: 16
    together: 8
    learning_rate: 1.0e-3
    warmup: 0.05
    decay: linear
    parts:
      projector: {rate: 0.1}
