"""KG-CMI, as in the paper's figure 1.

B questions, I images, P image tokens, T text tokens, Q queries, D hidden size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data.batching.batches import ImageBatch, TextBatch, TrainingExamples
from ...json_io import read_json
from ...modules.answer_classifier import AnswerClassifier
from ...modules.attention import ImageTokenEmbedding
from ...modules.backbones import BackboneLoader
from ...modules.knowledge_adapter import KnowledgeAdapter
from ...modules.text_encoder import TextEncoder
from ...modules.vision_encoder import VisionEncoder
from ..base import ModelResources
from ..classification import VQAClassifier
from .collator import KGCMIBatch, KGCMICollator, tokenize_answers
from .config import KGCMIConfig, KGCMIModelConfig
from .cross_mamba import CrossModalInteraction
from .graph_encoder import KnowledgeGraphEncoder
from .losses import AnswerDecoder, ContrastiveLoss
from .qq_former import LearnedPooling, QQFormer


@dataclass(frozen=True)
class FusionOutput:
    blind_queries: Tensor | None  # (I, Q, D), computed without a question
    text: Tensor  # (B, T, D)
    queries: Tensor  # (B, Q, D)
    slots: Tensor  # (B, Q + T, D), x′ in equation 9
    attention_mask: Tensor  # (B, Q + T)


class KGCMI(VQAClassifier):
    kind = "kg_cmi"
    config_class = KGCMIModelConfig
    text_encoder: TextEncoder

    def __init__(self, config: KGCMIModelConfig, backbones: BackboneLoader) -> None:
        super().__init__(config, backbones)
        stage_one, hidden_size = config.stage_one, config.width
        if shared_vision := stage_one.vision if stage_one else config.shared_vision:
            self.vision = VisionEncoder(shared_vision, backbones).requires_grad_(False)
        self.adapter: KnowledgeAdapter | None = None
        if stage_one:
            self.adapter = KnowledgeAdapter(
                stage_one.adapter, self.vision.token_count, self.vision.hidden_size
            )
            self.project_prefix = _create_projection(stage_one.adapter.width, hidden_size)
        self.own_vision = VisionEncoder(config.vision, backbones, "own_vision") if config.vision else None
        self.patch_encoder_name = "own_vision" if self.own_vision else "vision"
        encoder: VisionEncoder = getattr(self, self.patch_encoder_name)
        self.image_tokens = ImageTokenEmbedding(encoder.token_count, encoder.hidden_size, hidden_size)

        self.text_encoder = TextEncoder(config.text_encoder, backbones)
        text_size = self.text_encoder.hidden_size
        self.project_text = _create_projection(text_size, hidden_size)
        token_count = encoder.token_count + (stage_one.adapter.tokens if stage_one else 0)
        self.qq_former = QQFormer(config) if config.qq_former else LearnedPooling(config, token_count)
        self.contrastive = ContrastiveLoss(hidden_size, config.contrastive_width) if config.alpha else None
        self.uses_in_batch_negatives = bool(config.alpha)
        self.graph_reader = KnowledgeGraphEncoder(config, text_size) if config.graph else None
        self.cross_mamba = CrossModalInteraction(config)
        self.classifier = AnswerClassifier(
            hidden_size, len(config.answers), config.loss == "bce", config.label_smoothing
        )
        self.answer_decoder = AnswerDecoder(config, backbones) if config.beta else None
        self.classifier.reset_output_layer()  # last, so the class count affects no other initial weight

    @classmethod
    def create(cls, settings: KGCMIConfig, examples: TrainingExamples, resources: ModelResources) -> Self:
        graph = read_json(resources.organ_graph_file) if settings.graph else {"nodes": [], "edges": []}
        nodes, edges = graph["nodes"], graph["edges"]
        if settings.graph and settings.control == "shuffled_edges":
            edges = torch.randperm(len(nodes))[torch.tensor(edges)].tolist()
        config = KGCMIModelConfig(
            **settings.model_dump(),
            stage_one=resources.read_stage_one_config() if settings.uses_stage_one else None,
            shared_vision=resources.vision if settings.loads_profile_vision else None,
            nodes=nodes,
            edges=edges,
        )
        backbones = BackboneLoader(resources.stage_one_directory if config.stage_one else None)
        model = cls(cls.extend_config(config, examples, backbones), backbones)
        if config.stage_one:
            model.load_pretrained_weights(resources.stage_one_directory, "vision", "adapter")
        if model.graph_reader:
            hidden_states = model.text_encoder.encode_texts(nodes)
            features = torch.stack([hidden_states[name].mean(0) for name in nodes])
            features = torch.randn_like(features) if config.control == "random_nodes" else features
            model.graph_reader.features.copy_(F.layer_norm(features, features.shape[1:]))
        return model

    @classmethod
    def extend_config(cls, config: Any, examples: TrainingExamples, backbones: BackboneLoader) -> Any:
        if config.beta and config.answer_vocabulary:
            tokenizer = backbones.load_tokenizer("answer_decoder", config.answer_decoder)
            token_ids = chain(*tokenize_answers(tokenizer, sorted(set(examples.answers))))
            config = config.model_copy(update={"vocabulary": sorted(set(token_ids))})
        return super().extend_config(config, examples, backbones)

    def fit_feature_scalers(self, sample_features: Callable[[str], Tensor]) -> None:
        if self.config.standardise:
            self.image_tokens.fit_scaler(sample_features(self.patch_encoder_name))

    def get_graph_nodes(self) -> tuple[list[str], Any]:
        return (self.config.nodes, self.graph_reader.gat) if self.graph_reader else ([], None)

    def create_collator(self, cached_questions: Sequence[str] = ()) -> KGCMICollator:
        decoder = self.answer_decoder
        return KGCMICollator(
            self.text_encoder.create_collator(cached_questions),
            self.config.answers,
            decoder.tokenizer if decoder else None,
            decoder.network.config.decoder_start_token_id if decoder else 0,
        )

    def encode_images(self, images: dict[str, ImageBatch]) -> Tensor:
        """Return the image tokens, followed by the vision prefix of stage one's adapter if there is one."""
        features = {name: encoder(images[name]) for name, encoder in self.image_encoders.items()}
        tokens = self.image_tokens(features[self.patch_encoder_name])
        if not self.adapter:
            return tokens
        return torch.cat([tokens, self.project_prefix(self.adapter(features["vision"]))], dim=1)

    def encode_questions(self, questions: TextBatch) -> tuple[Tensor, Tensor]:
        """Return the hidden states and their mask. `config.lookup` inserts a token after the class token."""
        hidden_states, mask = self.text_encoder(questions), questions.attention_mask
        if not (self.graph_reader and self.config.lookup):
            return hidden_states, mask
        neighbors = self.graph_reader.lookup_neighbors(hidden_states, mask)
        hidden_states = torch.cat([hidden_states[:, :1], neighbors[:, None], hidden_states[:, 1:]], dim=1)
        return hidden_states, F.pad(mask, (1, 0), value=True)

    def fuse_modalities(self, batch: KGCMIBatch, with_blind_queries: bool = False) -> FusionOutput:
        assert batch.questions is not None
        images = self.encode_images(batch.images)  # (I, P, D)
        hidden_states, mask = self.encode_questions(batch.questions)
        text = self.project_text(hidden_states)  # (B, T, D)
        inputs = images, batch.image_indices, text, mask  # eq. 2-3 give the queries (B, Q, D)
        queries, blind_queries = (
            self.compute_both_queries(*inputs) if with_blind_queries else (self.qq_former(*inputs), None)
        )
        knowledge = self.graph_reader(text, mask) if self.graph_reader else None  # (B, T, D), eq. 5-6
        return FusionOutput(
            blind_queries, text, queries, *self.cross_mamba(queries, text, knowledge, mask)
        )  # eq. 7-9

    def compute_both_queries(
        self, images: Tensor, image_indices: Tensor, text: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the queries of each question (B, Q, D), and of each image without a question (I, Q, D).

        Each image gets an extra row with fully masked text, so that its keys and values are projected once.
        """
        question_count, image_count = text.shape[0], images.shape[0]
        indices = torch.cat([image_indices, torch.arange(image_count, device=images.device)])
        text, mask = F.pad(text, (0, 0, 0, 0, 0, image_count)), F.pad(mask, (0, 0, 0, image_count))
        queries = self.qq_former(images, indices, text, mask)
        return queries[:question_count], queries[question_count:]

    def compute_logits(self, batch: KGCMIBatch) -> Tensor:
        fusion_output = self.fuse_modalities(batch)
        return self.classifier(fusion_output.slots, fusion_output.attention_mask)

    def forward(self, batch: KGCMIBatch, embeddings_only: bool = False) -> dict[str, Tensor]:
        """Compute the losses of equation 11, or with `embeddings_only` the contrastive embeddings."""
        fusion_output = self.fuse_modalities(
            batch, self.config.blind_contrast and self.contrastive is not None
        )
        if embeddings_only:
            return self.compute_contrastive_embeddings(fusion_output, batch)
        assert batch.labels is not None
        L_cls = self.classifier.compute_loss(
            self.classifier(fusion_output.slots, fusion_output.attention_mask), batch.labels
        )
        L_vtc = L_aux = L_cls.new_zeros(())
        if self.contrastive:  # eq. 4
            L_vtc = self.contrastive(
                self.compute_contrastive_embeddings(fusion_output, batch), batch.negatives
            )
        if self.answer_decoder and batch.decoder_targets:  # eq. 10, as a mean over the step's open questions
            losses = [
                self.answer_decoder(fusion_output.slots, fusion_output.attention_mask, t)
                for t in batch.decoder_targets
            ]
            L_aux = torch.cat(losses).sum() / batch.open_count
        loss = L_cls + self.config.alpha * L_vtc + self.config.beta * L_aux
        return {"loss": loss, "classification": L_cls, "contrastive": L_vtc, "auxiliary": L_aux}

    def compute_contrastive_embeddings(
        self, fusion_output: FusionOutput, batch: KGCMIBatch
    ) -> dict[str, Tensor]:
        assert self.contrastive is not None
        queries = fusion_output.queries
        if fusion_output.blind_queries is not None:
            queries = fusion_output.blind_queries.index_select(0, batch.image_indices)
        return self.contrastive.compute_embeddings(queries, fusion_output.text[:, 0], batch.group_ids)


def _create_projection(input_size: int, output_size: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(input_size, output_size), nn.LayerNorm(output_size))


Model = KGCMI
