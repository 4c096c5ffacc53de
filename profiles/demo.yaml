# Minutes on two CPU cores, for the synthetic demo set. The real architectures, with truncated small checkpoints.
link: {}
embed_graph: {dimension: 64}
embed_concepts: {checkpoint: sentence-transformers/all-MiniLM-L6-v2}
vision: {checkpoint: facebook/dinov2-small, size: 112}
encode_images: {}

pretrain:
  model:
    adapter: {width: 128, layers: 1, heads: 4, tokens: 8, dropout: 0}
    language_model: {checkpoint: distilbert/distilgpt2, layers: 1, dropout: 0}
    caption_tokens: 32
    caption_vocabulary: true
    standardise: true
  training:
    epochs: 3
    batch_size: 16
    learning_rate: 1.0e-3
    parts:
      language_model: {tune: blocks, rate: 0.5}

mmcap:
  model: {answer_tokens: 12, graph_answers: true}
  training:
    epochs: 4
    validations: 2
    batch_size: 24
    together: 3
    learning_rate: 1.0e-3
    parts:
      language_model: {tune: blocks, rate: 0.5}

kg_cmi:
  model:
    width: 96
    layers: 2
    heads: 4
    dropout: 0
    queries: 16
    mamba: {blocks: 2, d_state: 8, expand: 1}
    contrastive_width: 64
    text_encoder: {checkpoint: sentence-transformers/all-MiniLM-L6-v2}
    answer_decoder: {checkpoint: google-t5/t5-small, layers: 1, dropout: 0}
    loss: cross_entropy
    blind_contrast: true
    node_residual: true
    graph_answers: true
    answer_vocabulary: true
    standardise: true
  training:
    epochs: 6
    validations: 3
    batch_size: 24
    together: 3
    learning_rate: 1.5e-3
    parts:
      text_encoder: {tune: frozen}
      answer_decoder: {tune: frozen}

baseline:
  model:
    width: 128
    layers: 2
    heads: 4
    dropout: 0
    text_encoder: {checkpoint: sentence-transformers/all-MiniLM-L6-v2}
    label_smoothing: 0.1
  training:
    epochs: 6
    validations: 3
    keep: last
    batch_size: 24
    together: 3
    learning_rate: 1.0e-3
    weight_decay: 0.1

vlm:
  model: {checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct, size: 128, answer_tokens: 12}
  training:
    epochs: 2
    validations: 1
    batch_size: 16
    together: 8
    learning_rate: 1.0e-3
    parts:
      projector: {rate: 0.1}
