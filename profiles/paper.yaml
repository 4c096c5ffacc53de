# The published methods, for a GPU. Each value is from the [paper], KG-CMI's released [code], or [ours] where
# neither says. docs/papers.md has the recipe, and lists where we depart from the papers.
link:
  ner_model: en_core_sci_scibert                  # paper
  linker: umls                                    # paper: ScispaCy's own
embed_graph:
  dimension: 256                                  # paper; the schedule is ours
embed_concepts:
  checkpoint: microsoft/BiomedNLP-BiomedBERT-base-uncased-abstract-fulltext  # paper; the variant is ours
vision:
  checkpoint: timm/resnet50_clip.openai           # ours: the paper says "ResNet-based CLIP"
  size: 224                                       # ours: the checkpoint's own
  train: true                                     # paper: in stage one only
encode_images: {}

pretrain:
  model:
    adapter:
      width: 1024                                 # paper
      layers: 12                                  # paper
      tokens: 16                                  # paper
      heads: 16                                   # ours
      dropout: 0.1                                # ours
    language_model:
      checkpoint: healx/gpt-2-pubmed-medium       # paper
    graph_layers: 2                               # paper
    caption_tokens: 128                           # ours
    caption_concepts: 32                          # ours
  training:
    steps: 125000                                 # paper
    batch_size: 16                                # paper: two batches of 8
    accumulate: 2                                 # paper
    learning_rate: 1.0e-4                         # paper
    warmup: 0.02                                  # paper: 5,000 batches of 8
    decay: cosine                                 # paper
    validations: 25                               # ours, as are AdamW's other settings

mmcap:
  model:
    answer_tokens: 48                             # ours
  training:
    by_format:
      slake: {steps: 30000}                       # paper
      vqa_rad: {steps: 18000, refit: true}        # paper: it trains on all of VQA-RAD's training rows
    epochs: 95                                    # ours, for other datasets: about as long as those schedules
    batch_size: 16                                # paper
    learning_rate: 1.0e-4                         # paper
    decay: cosine                                 # paper
    warmup: 0                                     # paper: it specifies none
    validations: 30                               # ours

kg_cmi:
  model:
    width: 768                                    # paper
    layers: 1                                     # paper
    heads: 12                                     # ours
    dropout: 0.1                                  # ours
    adapter_prefix: false                         # paper: it has no stage one
    queries: 32                                   # paper
    gat_layers: 1                                 # paper
    mamba:
      blocks: 2                                   # paper
      d_state: 16                                 # code
      d_conv: 4                                   # code
      expand: 2                                   # code
    contrastive_width: 256                        # code
    loss: bce                                     # paper
    alpha: 0.2                                    # paper
    beta: 0.3                                     # paper
    eta: 0.1                                      # paper
    theta: 0.1                                    # paper
    vision:
      checkpoint: openai/clip-vit-base-patch16    # code
      size: 384                                   # paper
      train: true                                 # code
    text_encoder:
      checkpoint: FacebookAI/roberta-base         # code
    answer_decoder:
      checkpoint: google-t5/t5-base               # code
  training:
    epochs: 50                                    # paper
    batch_size: 8                                 # paper
    learning_rate: 5.0e-6                         # code
    betas: [0.9, 0.98]                            # code
    warmup: 0.1                                   # code
    decay: linear                                 # code
    augment: true                                 # ours: framing and contrast, never a flip
    parts:
      classifier: {rate: 50}                      # code
    by_format:
      vqa_rad: {refit: true}                      # paper: it trains on all of VQA-RAD's training rows

baseline:                                         # ours: it is in neither paper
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

vlm:                                              # ours: it is in neither paper
  model:
    checkpoint: Qwen/Qwen3-VL-4B-Instruct
    size: 448
    answer_tokens: 48
  training:
    epochs: 5
    batch_size: 16
    together: 8
    learning_rate: 2.0e-4
    warmup: 0.05
    parts:
      projector: {rate: 0.1}
    by_format:
      vqa_rad: {refit: true}
