# `kgvqa study NAME` runs each variant: your params.yaml and profile, with `settings` and then the variant's
# own overrides. Variants are compared with the first. docs/studies.md lists what replaces an ablated module.
# Every study but `knowledge_facts` compares the networks alone, so it turns `graph_answers` off.

knowledge:  # ablates each source of knowledge
  settings: &both_models
    models: [mmcap, kg_cmi]
    kg_cmi.model.adapter_prefix: true
    mmcap.model.graph_answers: false
    kg_cmi.model.graph_answers: false
  variants: &knowledge
    full: {}
    no_pretraining: &no_pretraining {pretrain.training.epochs: 0, pretrain.training.steps: null}
    no_knowledge: &no_knowledge {models: [mmcap], pretrain.model.knowledge: false}
    shuffled_caption_graph: {models: [mmcap], kg.shuffle_edges: true}
    no_graph: {models: [kg_cmi], kg_cmi.model.graph: false}
    attention: {models: [kg_cmi], kg_cmi.model.interaction: attention}

knowledge_10:  # the same, with a tenth of the training questions
  settings: {<<: [*both_models, &tenth {datasets.*.train_fraction: 0.1}]}
  variants: *knowledge

knowledge_facts:  # can graph answering supply facts that no training question is about?
  format: slake
  compare_with: network_alone
  settings:
    models: [mmcap, kg_cmi]
    mmcap.model.graph_answers: true
    kg_cmi.model.graph_answers: true
    mmcap.training.epochs: 4  # every question without a fact trains, so an epoch is long
    kg_cmi.training.epochs: 4
    datasets.*.split: by_fact
    datasets.*.fractions: [0.5, 0.1, 0.4]
  variants:
    split_0: {datasets.*.seed: 0}
    split_1: {datasets.*.seed: 1}
    split_2: {datasets.*.seed: 2}

vlm_facts:  # do retrieved facts help a fine-tuned vision-language model?
  settings: &vlm {models: [vlm], vlm.model.graph_answers: false}
  variants: &vlm_facts
    no_facts: {vlm.model.facts: false}
    facts: {vlm.model.facts: true}
    shuffled_facts: {vlm.model.facts: shuffled}

vlm_unseen_facts:  # the same, on facts that no training question is about
  format: slake
  settings:
    <<: *vlm
    vlm.training.epochs: 1  # every question without a fact trains, so an epoch is long
    datasets.*.split: by_fact
    datasets.*.fractions: [0.5, 0.1, 0.4]
  variants: *vlm_facts

mmcap_modules:  # MMCAP, table 2, from row 5 up
  settings: &mmcap {models: [mmcap], mmcap.model.graph_answers: false}
  variants:
    full: {}
    no_egat: {pretrain.model.graph_layers: 0}
    no_knowledge: *no_knowledge
    no_pretraining: *no_pretraining
    no_pretraining_no_prompt: {<<: *no_pretraining, mmcap.model.type_prompt: false}

mmcap_data:  # MMCAP, figure 3
  settings: {<<: *mmcap, mmcap.training.by_format.vqa_rad.refit: false}
  variants:
    full_100: {}
    full_50: &half {datasets.*.train_fraction: 0.5}
    full_25: &quarter {datasets.*.train_fraction: 0.25}
    full_10: *tenth
    no_knowledge_100: *no_knowledge
    no_knowledge_50: {<<: [*no_knowledge, *half]}
    no_knowledge_25: {<<: [*no_knowledge, *quarter]}
    no_knowledge_10: {<<: [*no_knowledge, *tenth]}
    no_pretraining_100: *no_pretraining
    no_pretraining_50: {<<: [*no_pretraining, *half]}
    no_pretraining_25: {<<: [*no_pretraining, *quarter]}
    no_pretraining_10: {<<: [*no_pretraining, *tenth]}

mmcap_language_models:  # MMCAP, figure 4
  settings: {<<: *mmcap, pretrain.model.language_model.mlp: null}
  variants:
    gpt2_pubmed_medium: {pretrain.model.language_model.checkpoint: healx/gpt-2-pubmed-medium}
    gpt2_medium: {pretrain.model.language_model.checkpoint: openai-community/gpt2-medium}
    gpt2: {pretrain.model.language_model.checkpoint: openai-community/gpt2}
    biogpt: {pretrain.model.language_model.checkpoint: microsoft/biogpt}

mmcap_controls:  # is it the graph's content that helps?
  settings: *mmcap
  variants:
    full: {}
    shuffled_edges: {kg.shuffle_edges: true}
    random_nodes: {pretrain.model.random_nodes: true}

kg_cmi_modules:  # KG-CMI, table II
  settings: &kg_cmi {models: [kg_cmi], kg_cmi.model.graph_answers: false}
  variants:
    full: {}
    no_graph: &no_graph {kg_cmi.model.graph: false}
    no_auxiliary: &no_auxiliary {kg_cmi.model.beta: 0}
    only_qq_former: {<<: [*no_graph, *no_auxiliary, &no_contrast {kg_cmi.model.alpha: 0}, &no_mamba {kg_cmi.model.interaction: none}]}
    only_contrast: {<<: [*no_graph, *no_auxiliary, *no_mamba, &no_qq_former {kg_cmi.model.qq_former: false}]}
    only_graph: {<<: [*no_qq_former, *no_contrast, *no_mamba, *no_auxiliary]}
    only_mamba: {<<: [*no_qq_former, *no_contrast, *no_graph, *no_auxiliary]}
    only_auxiliary: {<<: [*no_qq_former, *no_contrast, *no_graph, *no_mamba]}
    none: {<<: [*no_qq_former, *no_contrast, *no_graph, *no_mamba, *no_auxiliary]}

kg_cmi_interaction:  # KG-CMI, table VII
  settings: *kg_cmi
  variants:
    mamba: {}
    attention: {kg_cmi.model.interaction: attention}

kg_cmi_loss_weights:  # KG-CMI, table IV; the profiles have α = 0.2 and β = 0.3
  settings: *kg_cmi
  variants:
    full: {}
    alpha_0.1: {kg_cmi.model.alpha: 0.1}
    alpha_0.3: {kg_cmi.model.alpha: 0.3}
    alpha_0.4: {kg_cmi.model.alpha: 0.4}
    alpha_0.5: {kg_cmi.model.alpha: 0.5}
    beta_0.1: {kg_cmi.model.beta: 0.1}
    beta_0.2: {kg_cmi.model.beta: 0.2}
    beta_0.4: {kg_cmi.model.beta: 0.4}
    beta_0.5: {kg_cmi.model.beta: 0.5}

kg_cmi_graph_weights:  # KG-CMI, figure 6; the profiles have η = θ = 0.1
  settings: *kg_cmi
  variants:
    full: {}
    eta_0.05_theta_0.05: {kg_cmi.model.eta: 0.05, kg_cmi.model.theta: 0.05}
    eta_0.1_theta_0.2: {kg_cmi.model.eta: 0.1, kg_cmi.model.theta: 0.2}
    eta_0.1_theta_0.3: {kg_cmi.model.eta: 0.1, kg_cmi.model.theta: 0.3}
    eta_0.2_theta_0.1: {kg_cmi.model.eta: 0.2, kg_cmi.model.theta: 0.1}
    eta_0.2_theta_0.2: {kg_cmi.model.eta: 0.2, kg_cmi.model.theta: 0.2}
    eta_0.2_theta_0.3: {kg_cmi.model.eta: 0.2, kg_cmi.model.theta: 0.3}
    eta_0.3_theta_0.1: {kg_cmi.model.eta: 0.3, kg_cmi.model.theta: 0.1}
    eta_0.3_theta_0.2: {kg_cmi.model.eta: 0.3, kg_cmi.model.theta: 0.2}
    eta_0.3_theta_0.3: {kg_cmi.model.eta: 0.3, kg_cmi.model.theta: 0.3}

kg_cmi_depths:  # KG-CMI, tables V, VI and VIII
  settings: *kg_cmi
  variants:
    full: {}
    qq_former_1: {kg_cmi.model.layers: 1}
    qq_former_2: {kg_cmi.model.layers: 2}
    qq_former_3: {kg_cmi.model.layers: 3}
    mamba_1: {kg_cmi.model.mamba.blocks: 1}
    mamba_2: {kg_cmi.model.mamba.blocks: 2}
    mamba_3: {kg_cmi.model.mamba.blocks: 3}
    mamba_4: {kg_cmi.model.mamba.blocks: 4}
    gat_2: {kg_cmi.model.gat_layers: 2}
    gat_3: {kg_cmi.model.gat_layers: 3}

kg_cmi_controls:  # is it the knowledge that helps?
  settings: *kg_cmi
  variants:
    full: {}
    no_graph: *no_graph
    shuffled_edges: {kg_cmi.model.control: shuffled_edges}
    random_nodes: {kg_cmi.model.control: random_nodes}

kg_cmi_adapter:  # does stage one's adapter help KG-CMI? Its paper has none
  settings: {<<: *kg_cmi, kg_cmi.model.adapter_prefix: true}
  variants:
    adapter: {}
    no_adapter: {kg_cmi.model.adapter_prefix: false}
    no_pretraining: *no_pretraining

kg_cmi_slots:  # one slot for each token, or the question resampled to all of the paper's 32 slots?
  settings: {<<: *kg_cmi, kg_cmi.model.queries: 32, kg_cmi.model.adapter_prefix: false}
  variants:
    tokens: {kg_cmi.model.resample_text: false}
    resampled: {kg_cmi.model.resample_text: true}
