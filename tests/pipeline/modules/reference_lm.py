"""Reference implementations of `PrefixLM`, which pass one unpadded sequence to transformers at a time."""

import torch


def compute_token_log_probs(language_model, prefix, token_ids, vocabulary=None, film_parameters=None):
    """Return the next-token log-probabilities at each position, over the tokenizer's full vocabulary."""
    embeddings = language_model.network.get_input_embeddings()(torch.tensor(token_ids))
    if film_parameters is not None:
        scale, shift = film_parameters.chunk(2)
        embeddings = embeddings * scale + shift
    logits = language_model.network(
        inputs_embeds=torch.cat([language_model.project(prefix), embeddings])[None]
    ).logits[0]
    if vocabulary is not None:
        logits = logits.masked_fill(~torch.isin(torch.arange(logits.shape[1]), vocabulary), -torch.inf)
    return logits.log_softmax(-1)


def compute_target_log_prob(language_model, prefix, prompt, target):
    log_probs = compute_token_log_probs(language_model, prefix, prompt + target)
    return log_probs[-len(target) - 1 : -1][range(len(target)), target].sum()


@torch.no_grad()
def decode_greedily(
    language_model, prefix, prompt, max_new_tokens, first_token_rank=0, vocabulary=None, film_parameters=None
):
    """Return the text and its probability, decoded without a KV cache."""
    output_ids, log_prob = [], 0
    while len(output_ids) < max_new_tokens and language_model.tokenizer.eos_token_id not in output_ids:
        log_probs = compute_token_log_probs(
            language_model, prefix, prompt + output_ids, vocabulary, film_parameters
        )[-1]
        output_ids.append(int(log_probs.argsort(descending=True)[0 if output_ids else first_token_rank]))
        log_prob += log_probs[output_ids[-1]]
    return language_model.tokenizer.decode(output_ids, skip_special_tokens=True).strip(), float(
        log_prob.exp()
    )
