"""A pretrained vision-language model, fine-tuned with LoRA, with or without retrieved facts."""
