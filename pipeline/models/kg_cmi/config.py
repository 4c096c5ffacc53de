"""Settings of KG-CMI. Every extension to the paper except `adapter_prefix` is disabled by default."""

from typing import ClassVar, Literal

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveInt

from ...modules.backbone_config import BackboneConfig, VisionConfig
from ...modules.transformer_config import TransformerConfig
from ..config import PretrainedComponentsConfig, VQAConfig


class MambaConfig(BaseModel, extra="forbid", frozen=True):
    blocks: PositiveInt = 2
    d_state: PositiveInt = 16
    d_conv: PositiveInt = 4
    expand: PositiveInt = 2


class KGCMIConfig(VQAConfig, TransformerConfig, frozen=True):
    """`width` is the hidden size of the whole model; `layers` and `heads` are the QQ-Former's."""

    DISPLAY_NAME: ClassVar = "KG-CMI"
    PARTS: ClassVar = (
        "adapter", "own_vision", "text_encoder", "qq_former", "graph_reader", "cross_mamba", "classifier",
        "answer_decoder",
    )  # fmt: skip

    text_encoder: BackboneConfig
    answer_decoder: BackboneConfig
    vision: VisionConfig | None = None  # a separate image encoder, instead of the profile's `vision`
    adapter_prefix: bool = True  # append stage one's vision prefix to the image tokens; the paper has none
    queries: PositiveInt = 32
    resample_text: bool = False  # resample the question to all `queries` slots, instead of one per token
    mamba: MambaConfig = MambaConfig()
    contrastive_width: PositiveInt = 256
    loss: Literal["bce", "cross_entropy"] = "bce"
    alpha: NonNegativeFloat = 0.2  # weight of the contrastive loss
    beta: NonNegativeFloat = 0.3  # weight of the auxiliary loss
    eta: NonNegativeFloat = 0.1  # weight of the graph-conditioned text in equation 9
    theta: NonNegativeFloat = 0.1  # weight of the text-conditioned graph in equation 9
    gat_layers: PositiveInt = 1

    # Ablations and controls. A weight of 0 for alpha or beta removes that loss.
    qq_former: bool = True
    graph: bool = True
    interaction: Literal["mamba", "attention", "none"] = "mamba"
    control: Literal["shuffled_edges", "random_nodes"] | None = None

    blind_contrast: bool = False  # compute the contrastive queries without the question
    label_smoothing: float = Field(default=0, ge=0, lt=1)  # of the cross-entropy
    node_residual: bool = False  # add a residual connection around equation 6
    answer_vocabulary: bool = False  # restrict the auxiliary softmax to the tokens of the training answers
    lookup: bool = False  # add a question token that embeds the neighbors of the matching graph nodes
    standardise: bool = False  # standardize each image feature with statistics of the training images

    @property
    def uses_stage_one(self) -> bool:
        return self.adapter_prefix

    @property
    def uses_organ_graph(self) -> bool:
        return self.graph

    @property
    def loads_profile_vision(self) -> bool:
        return not (self.adapter_prefix or self.vision)


class KGCMIModelConfig(KGCMIConfig, frozen=True):
    stage_one: PretrainedComponentsConfig | None  # None without `adapter_prefix`
    shared_vision: VisionConfig | None = None  # the profile's `vision`, if there is no other image encoder
    nodes: list[str] = Field(default=[])
    edges: list[tuple[int, int]] = Field(default=[])
    answers: list[str] = Field(default=[])
    vocabulary: list[int] = Field(
        default=[]
    )  # sorted token ids of the answer decoder, if `answer_vocabulary` is true


Config = KGCMIConfig
